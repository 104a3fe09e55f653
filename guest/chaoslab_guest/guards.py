"""Stops the run when a user's code reaches for something real."""


def install() -> None:
    """Is called before any of the user's code is imported."""
