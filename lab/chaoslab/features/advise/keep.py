"""The scenario file for the user to keep.

It is written outside the manifest, so that no later run replaces or removes it.
"""

import textwrap
from itertools import count
from pathlib import Path

from chaoslab.errors import UsageError, writing
from chaoslab.features.advise.draft import NO_MESSAGE_UP_S, Draft
from chaoslab.runtime.interrupts import uninterrupted
from chaoslab.scenario.write import write_scenario

_ONE_WAY = (
    "[messages] has a gap so long that the person never writes. It is there because only a "
    "two-way run measures the loss and delay of the job's messages."
)


def file_text(draft: Draft, command: str) -> str:
    notes = ["The network's figures and faults are assumptions: put in your own.", *draft.notes]
    if draft.scenario.messages.every == NO_MESSAGE_UP_S:
        notes.append(_ONE_WAY)
    lines = [f"From: {command}", *(line for note in notes for line in textwrap.wrap(note, 98))]
    return "".join(f"# {line}\n" for line in lines) + "\n" + write_scenario(draft.scenario)


def save_as(path: Path, text: str) -> Path:
    if path.suffix != ".toml":
        raise UsageError(f"--save: found {path}, expected a file name that ends in .toml.")
    if not path.parent.is_dir():
        raise UsageError(f"--save: there is no folder {path.parent}.")
    if not _holds(path, text):
        raise UsageError(f"--save: {path} exists, and is not replaced. Choose another name.")
    return path


def save_in(folder: Path, text: str) -> Path:
    """Under the first name that is free."""
    paths = (folder / f"workload{f'-{n}' if n > 1 else ''}.toml" for n in count(1))
    return next(path for path in paths if _holds(path, text))


def _holds(path: Path, text: str) -> bool:
    """Makes the file if it is not there."""
    with writing(path), uninterrupted():
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            return path.is_file() and path.read_bytes() == text.encode()
        try:
            path.write_bytes(text.encode())
        except OSError:
            path.unlink()  # half a file would be in the way of the next try
            raise
    return True
