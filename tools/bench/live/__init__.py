"""The two speed figures of the `live` engine."""
