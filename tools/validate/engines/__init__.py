"""Runs the headline scenarios on `sim` and on `live`, and compares the results."""
