"""The two speed figures of the `live` engine. docs/scale.md has the method."""
