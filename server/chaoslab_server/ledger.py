"""The ledger: a record of steps' side effects, which stands for the world outside the workers."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec

from chaoslab_server.saga import SagaStep

LedgerMark = Literal["effect", "no-effect", "over"]
Ledger = Callable[[SagaStep, LedgerMark], None]


class LedgerEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One line of a ledger file."""

    at: float
    job: str
    step: str
    what: LedgerMark
    undoes: str | None = None


def no_ledger(step: SagaStep, what: LedgerMark) -> None:
    pass


class LedgerFile:
    """A ledger in a file. Each line is one appending write, so `kill -9` loses and tears none."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __call__(self, step: SagaStep, what: LedgerMark) -> None:
        entry = LedgerEntry(time.time(), step.job, step.name, what, step.undoes)
        self._append(msgspec.json.encode(entry) + b"\n")

    def create(self) -> None:
        """Make the file if need be. Raises OSError, or ValueError if it holds other things."""
        self._append(b"")
        with self.path.open("rb") as file:
            if first_line := file.readline(4096):
                msgspec.json.decode(first_line, type=LedgerEntry)

    def entries(self) -> list[LedgerEntry]:
        whole_lines = self.path.read_bytes().rpartition(b"\n")[0]
        return msgspec.json.Decoder(LedgerEntry).decode_lines(whole_lines)

    def _append(self, line: bytes) -> None:
        # A job's ID can be all that it takes to read the job.
        file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(file, line)
        finally:
            os.close(file)
