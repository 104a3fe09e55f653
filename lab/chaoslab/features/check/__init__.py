"""Probes of someone else's job API, each with a verdict and its evidence."""
