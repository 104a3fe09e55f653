"""Scenario files: their model, how they are read, and the ones that are built in."""
