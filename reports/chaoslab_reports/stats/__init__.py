"""Confidence intervals and significance tests. Nothing here knows what a run is."""
