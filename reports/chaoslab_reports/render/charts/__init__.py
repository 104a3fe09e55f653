"""A file for each chart. Each answers one question, in a title that is worded in sentences/."""
