"""The result files that scripts and CI read."""
