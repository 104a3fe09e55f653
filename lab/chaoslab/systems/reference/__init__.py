"""The reference server as a system under test, with its provider, flaws and back ends."""
