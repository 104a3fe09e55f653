"""A file for each chart. Each answers one question, in a title from sentences/chart_titles.py."""
