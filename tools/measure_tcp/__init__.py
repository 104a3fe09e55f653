"""Measure this machine's TCP under packet loss, to calibrate the link against."""
