"""Single keys that fire faults."""

import os
import re
import signal
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import trio

from chaoslab.faults.model import Fault
from chaoslab.faults.network import NetworkOptions
from chaoslab.features.proxy.director import Director, Shot
from chaoslab.features.proxy.journal import Journal

FAULTS = {
    "n": Fault("nat-drop"),
    "h": Fault("handover"),
    "o": Fault("offline"),
    "l": Fault("lost-response"),
    "g": Fault("outage"),
    "p": Fault("network", options=NetworkOptions(loss=0.3)),
}
HELP = (
    "Keys:    n nat-drop   h handover   c clear faults   ? keys   q quit",
    "On, off: o offline    l lost-response   g gateway outage   p 30% packet loss",
)
_STDIN = 0
# Arrows and function keys arrive as sequences, some of which end in one of our letters.
_ESCAPED = re.compile(r"\x1b(\[[^@-~]*[@-~]|O?.)?", re.DOTALL)


@contextmanager
def single_keys() -> Iterator[bool]:
    """Whether there is a keyboard. A background job that touched it would be stopped."""
    if not _in_foreground():
        yield False
        return
    before = termios.tcgetattr(_STDIN)

    def take_over(*_: object) -> None:
        if _in_foreground():
            tty.setcbreak(_STDIN)

    # After Ctrl-Z, the shell has put its own settings back.
    handler = signal.signal(signal.SIGCONT, take_over)
    try:
        take_over()
        yield True
    finally:
        signal.signal(signal.SIGCONT, handler)
        with suppress(termios.error):  # the terminal has gone
            if _in_foreground():
                termios.tcsetattr(_STDIN, termios.TCSAFLUSH, before)


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(_STDIN) == os.getpgrp()
    except OSError:
        return os.isatty(_STDIN)  # a terminal, but not the one that controls this process


async def obey_keys(director: Director, journal: Journal, stop: Callable[[], None]) -> None:
    while True:
        await trio.lowlevel.wait_readable(_STDIN)
        try:
            typed = os.read(_STDIN, 1024)
        except OSError:
            return
        if not typed:
            return
        for key in _ESCAPED.sub("", typed.decode("latin-1")).lower():
            if key in "q\x04":
                stop()
            elif key == "c":
                await director.heal(director.in_force)
            elif key in FAULTS:
                await _toggle(FAULTS[key], director)
            elif key == "?":
                for line in HELP:
                    journal.say("note", line)


async def _toggle(fault: Fault, director: Director) -> None:
    if same := [shot for shot in director.in_force if shot.fault.kind == fault.kind]:
        await director.heal(same)
    else:
        director.fire(Shot(fault, 0.0, None, "keyboard"))
        await director.settled()
