"""Measure how fast the lab is, each figure beside its baseline from the same run."""
