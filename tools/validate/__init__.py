"""Checks the model against the real things: `make validate`."""
