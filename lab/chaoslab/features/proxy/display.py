"""Tells what is happening on standard error: a line for each thing, and on a terminal a footer."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

import trio
from rich.console import Console
from rich.text import Text

from chaoslab.config.errors import printable
from chaoslab.features.proxy.journal import Tone

_STYLES: dict[Tone, str] = {
    "request": "",
    "job": "cyan",
    "good": "green",
    "fault": "bold magenta",
    "warning": "yellow",
    "harm": "bold red",
    "note": "dim",
}
_PERIOD_S = 0.1
_MOST_WAITING = 2000
_CLEAR_LINE = "\r\x1b[K"


class Display:
    """A thread does the writing, so that a full pipe or a paused terminal never stalls the app."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._has_footer = sys.stderr.isatty() and not self._console.is_dumb_terminal
        self._waiting: list[Text] = []
        self._dropped = 0
        self._footer = ""

    def show(self, at: float, tone: Tone, text: str) -> None:
        if len(self._waiting) < _MOST_WAITING:
            line = Text.assemble((f"{at:7.1f} s  ", "dim"), (printable(text), _STYLES[tone]))
            self._waiting.append(line)
        else:
            self._dropped += 1

    async def run(self, footer: Callable[[], str]) -> None:
        while True:
            await self.draw(footer())
            await trio.sleep(_PERIOD_S)

    async def draw(self, footer: str = "") -> None:
        footer = footer if self._has_footer else ""
        lines, self._waiting = self._waiting, []
        if self._dropped:
            lines.append(Text(f"({self._dropped:,} lines came too fast to show)"))
            self._dropped = 0
        if not lines and footer == self._footer:
            return
        self._footer = footer
        with self._console.capture() as drawn:
            for line in lines:
                self._console.print(line, soft_wrap=True)
            cropped = Text(printable(footer)[: self._console.width - 1], "reverse")
            self._console.print(cropped, end="", soft_wrap=True)
        text = _CLEAR_LINE * self._has_footer + drawn.get()
        content = text.encode(self._console.encoding, "backslashreplace")
        await trio.to_thread.run_sync(_write, content, abandon_on_cancel=True)


def _write(content: bytes) -> None:
    # Not through sys.stderr, whose lock a stuck thread would keep for ever.
    with suppress(OSError):
        while content:
            content = content[os.write(2, content) :]
