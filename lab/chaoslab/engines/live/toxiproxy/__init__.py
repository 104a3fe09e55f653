"""Toxiproxy, through which every byte of a live run goes."""
