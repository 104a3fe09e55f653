"""What guests print, as events of the run's history."""

import re
from collections.abc import Callable
from pathlib import Path

from chaoslab_reports.history.events import Logged

MOST_CHARACTERS = 8_000_000  # of one run
_LONGEST_LINE = 1 << 16
COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # in the middle of a secret, one would hide it
_ADDRESS = re.compile(r"\b0x(?:[0-9a-f]{9,12}|0000[0-9a-f]{12})\b")  # as in a repr


class Output:
    """The output of all of a run's guests, up to `MOST_CHARACTERS`. The rest is dropped."""

    def __init__(self, keep: Callable[[Logged], None], now: Callable[[], float]) -> None:
        self.keep, self.now = keep, now
        self._room = MOST_CHARACTERS

    def writer(
        self, folder: Path, *, replica: int | None = None, device: int | None = None
    ) -> Callable[[str], None]:
        """What takes one guest's output. It passes on whole lines, so that no secret is split."""
        unended = ""
        # Addresses and the folder's name are new each time, and one seed must give one history.
        name = str(folder)

        def write(data: str) -> None:
            nonlocal unended
            if self._room < 0:
                return
            lines, newline, unended = (unended + data).rpartition("\n")
            unended = unended[:_LONGEST_LINE]
            if newline:
                self._room -= len(lines) + 1
                text = _ADDRESS.sub("0x...", COLOUR.sub("", lines).replace(name, "."))
                if self._room < 0:
                    text = f"(Output past {MOST_CHARACTERS:,} characters is not kept.)"
                self.keep(Logged(self.now(), text, replica, device))

        return write
