"""The record of one run: its events, their stored form, and an index to them."""
