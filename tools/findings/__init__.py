"""Rebuilds docs/findings.md and its charts from real runs: `make findings`."""
