"""Measures the back ends side by side, for docs/results/findings.md: `make backends`."""
