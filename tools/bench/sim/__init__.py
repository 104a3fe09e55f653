"""The speed of the `sim` engine and of the command line. The method is in docs/speed.md."""
