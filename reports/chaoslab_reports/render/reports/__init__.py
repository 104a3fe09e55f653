"""Each report as one document: which blocks it has, and in what order."""
