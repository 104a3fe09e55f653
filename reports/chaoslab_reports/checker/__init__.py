"""Judges one history: outcomes, metrics, doubts and the verdict."""
