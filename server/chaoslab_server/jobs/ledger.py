"""The outside world of the demonstration job: a record of side effects that no worker owns."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec

from chaoslab_server.jobs.recipe import Step

Happening = Literal["effect", "no-effect", "over"]
Ledger = Callable[[Step, Happening], None]


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    at: float
    job: str
    step: str
    what: Happening
    undoes: str | None = None


def no_ledger(step: Step, what: Happening) -> None:
    pass


class LedgerFile:
    """One JSON entry a line. Each is one appending write, so `kill -9` loses and tears none."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __call__(self, step: Step, what: Happening) -> None:
        entry = Entry(time.time(), step.job, step.name, what, step.undoes)
        self._append(msgspec.json.encode(entry) + b"\n")

    def create(self) -> None:
        """Raises OSError if it cannot be written, and ValueError if the file holds other things."""
        self._append(b"")
        with self.path.open("rb") as file:
            if first_line := file.readline(4096):
                msgspec.json.decode(first_line, type=Entry)

    def entries(self) -> list[Entry]:
        whole_lines = self.path.read_bytes().rpartition(b"\n")[0]
        return msgspec.json.Decoder(Entry).decode_lines(whole_lines)

    def _append(self, line: bytes) -> None:
        # A job's ID can be all that it takes to read the job.
        file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(file, line)
        finally:
            os.close(file)
