"""Accepting jobs, running them, and telling of their progress."""
