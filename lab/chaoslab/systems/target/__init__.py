"""Someone else's API as a system under test."""
