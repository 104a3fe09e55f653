"""Reads what a target's log file says of the lab's operations. It asks the server nothing."""

import os
import re
import stat
from dataclasses import dataclass, replace
from typing import BinaryIO
from weakref import WeakKeyDictionary

import trio

from chaoslab.guests.output import COLOUR
from chaoslab.target_file.model import ExecutionsLog
from chaoslab_clients.platform import EndState

_LONGEST_LINE = 1 << 20
_MOST_OPERATIONS, _MOST_ENDS = 1_000_000, 1000
_TAIL_BYTES = 256
_NAME = re.compile(r"chaoslab-[\w-]{0,200}[^\W_]")


@dataclass(frozen=True)
class LoggedWork:
    """What the log says of one operation. Times are on trio's clock."""

    started: int = 0
    ends: tuple[EndState, ...] = ()
    running_at: float = 0.0  # the log had none of those ends yet
    ended_at: float = 0.0  # it had them all


class LogReader:
    """Follows a log from where it ended when the lab first looked, even if it is begun anew."""

    def __init__(self, spec: ExecutionsLog) -> None:
        self.problem = ""  # why the last look found no log
        self._file = spec.file
        # An end is looked for first, since its line may have all that a start's has.
        kinds: dict[EndState | None, str | None] = {
            "failed": spec.failed,
            "completed": spec.succeeded,
            None: spec.started,
        }
        self._patterns = {kind: _pattern(text) for kind, text in kinds.items() if text}
        self._operations: dict[str, LoggedWork] = {}
        self._looked_at = 0.0
        self._offset, self._tail = 0, b""
        self._look(skip=True)

    def read(self, name: str) -> LoggedWork:
        """What it says by now of the operation that the target knows by that name."""
        self.refresh()
        return self._operations.get(name, LoggedWork())

    def refresh(self) -> None:
        self._look(skip=False)
        self._looked_at = trio.current_time()

    def refresh_exactly(self) -> None:
        """Reads on, knowing that whatever is new was written at this very instant."""
        self._looked_at = trio.current_time()
        self._look(skip=False)

    def _look(self, *, skip: bool) -> None:
        try:
            found = self._file.stat()
            if not stat.S_ISREG(found.st_mode):  # to open a pipe could take for ever
                self.problem = "is not a plain file"
                return
            with self._file.open("rb") as file:
                file.seek(self._offset - len(self._tail))
                if skip:
                    self._offset = found.st_size
                elif file.read(len(self._tail)) != self._tail:
                    self._offset = 0
                self._read_on(file, found.st_size)
            self.problem = ""
        except OSError as error:
            self.problem = f"cannot be read ({os.strerror(error.errno or 0)})"

    def _read_on(self, file: BinaryIO, size: int) -> None:
        file.seek(self._offset)
        while self._offset < size:
            line = file.readline(_LONGEST_LINE)
            if not line.endswith(b"\n") and len(line) < _LONGEST_LINE:
                break  # it is still being written
            self._offset += len(line)
            if b"chaoslab-" in line:
                self._take(COLOUR.sub("", line.decode(errors="replace")))
        file.seek(start := max(0, self._offset - _TAIL_BYTES))
        self._tail = file.read(self._offset - start)

    def _take(self, line: str) -> None:
        for name in list(dict.fromkeys(_NAME.findall(line)))[:_MOST_ENDS]:
            marked = _NAME.sub(lambda found: "\0" * (found[0] == name) or found[0], line)  # noqa: B023
            kinds = [kind for kind, pattern in self._patterns.items() if pattern.match(marked)]
            if kinds and (name in self._operations or len(self._operations) < _MOST_OPERATIONS):
                self._note(name, kinds[0])

    def _note(self, name: str, end: EndState | None) -> None:
        known = self._operations.get(name, LoggedWork())
        if end is None:
            known = replace(known, started=known.started + 1)
        elif len(known.ends) < _MOST_ENDS:
            running_at = known.running_at if known.ends else self._looked_at
            known = LoggedWork(known.started, (*known.ends, end), running_at, trio.current_time())
        self._operations[name] = known


_READERS: WeakKeyDictionary[ExecutionsLog, LogReader] = WeakKeyDictionary()


def reader_of(spec: ExecutionsLog) -> LogReader:
    """The one reader of a target's log, so that a session made later misses no line."""
    if spec not in _READERS:
        _READERS[spec] = LogReader(spec)
    return _READERS[spec]


def _pattern(text: str) -> re.Pattern[str]:
    """Finds the text in a line whose operation is a NUL. "start" is not found in "restart"."""
    pieces: list[str] = []
    for piece in text.replace("{operation}", "\0").split("*"):
        word_starts = r"(?<![^\W_])" * (not pieces and piece[:1].isalnum())
        pieces.append(word_starts + r"\s+".join(map(re.escape, re.split(" +", piece))))
    return re.compile("".join(f"(?>.*?{piece})" for piece in pieces))
