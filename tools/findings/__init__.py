"""Measures the usual advice, for docs/results/findings.md: `make findings`."""
