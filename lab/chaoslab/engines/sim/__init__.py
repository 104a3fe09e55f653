"""The `sim` engine: the real server and clients, on a virtual clock and in-memory streams."""
