"""The runs behind `chaoslab safeguards`."""
