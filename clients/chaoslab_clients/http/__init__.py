"""HTTP as an app speaks it."""
