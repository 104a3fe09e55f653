"""Compares runs with earlier ones, and finds the changes for the worse that are not noise."""
