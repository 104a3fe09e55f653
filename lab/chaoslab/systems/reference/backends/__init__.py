"""A back end in a live run: what it requires, and a private one with its worker."""
