"""Scenarios that vary one or two keys: their points, and what the points say together."""
