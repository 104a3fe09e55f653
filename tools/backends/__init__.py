"""Measures the back ends side by side, for docs/findings.md: `make backends`."""
