"""The speed of the `sim` engine and of the command line."""
