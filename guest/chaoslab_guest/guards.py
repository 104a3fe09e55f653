"""Stops the run when a user's code reaches for something real."""

from typing import NoReturn

from chaoslab_guest import host


def refuse(what: str) -> NoReturn:
    host.stop(f"The code tried to {what}. Use a fake in its place, or the live engine.")


def install() -> None:
    """Is called before any of the user's code is imported."""


def is_own(file: str) -> bool:
    return not file.startswith("<") and "/lib/python" not in file and "chaoslab_guest" not in file
