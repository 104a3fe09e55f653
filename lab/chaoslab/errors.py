"""How a command fails: errors that are told as messages, and the exit status of each."""

import errno
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

# A full disk, a quota and a limit on the size of files.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Names a file for the command to write its `Ending` to. The Python API sets it.
ENDING_VARIABLE = "CHAOSLAB_ENDING_FILE"
# Where its caller imports from, for the `app` of a target that has no file and so no folder.
IMPORT_VARIABLE = "CHAOSLAB_IMPORT_PATH"


class UsageError(Exception):
    """Bad usage or input, or a missing tool. Exit status 2."""


class LabError(Exception):
    """The lab itself failed. Exit status 3."""


class CutShort(Exception):
    """A command stopped before its results were whole, and has already said why."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Ending(NamedTuple):
    """A command's exit status, and what kept it from finishing its work, if anything did."""

    status: int
    problem: str | None = None

    def write(self, file: Path) -> None:
        file.write_text(json.dumps(self))

    @classmethod
    def read(cls, file: Path) -> "Ending | None":
        """Reads it from a file.

        Gives None if the process died, or the disk filled, before it was written.
        """
        try:
            return cls(*json.loads(file.read_text()))
        except (OSError, ValueError):
            return None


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
