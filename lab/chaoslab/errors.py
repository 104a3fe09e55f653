"""Failures that end a command with a message, and never with a traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# A full disk, a quota and a limit on the size of files.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class UsageError(Exception):
    """Bad usage or input, or a missing tool. Exit status 2."""


class LabError(Exception):
    """The lab itself failed. Exit status 3."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write there into a message."""
    try:
        yield
    except OSError as error:
        problem = f"Cannot write {path}: {error.strerror or error}."
        if error.errno in NO_ROOM:
            raise LabError(f"{problem} Make room, or use another folder.") from error
        raise UsageError(f"{problem} Use a folder that can be written to.") from error
