"""Compares the gateway with real nginx, on the wire and in whole runs."""
