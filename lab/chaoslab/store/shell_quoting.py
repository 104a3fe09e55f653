"""File names in the commands that the lab prints for a shell."""

import re
import shlex
from pathlib import Path

_UNDECODED = re.compile("[\udc80-\udcff]")  # how Python holds the bytes of a name that is not UTF-8


def as_argument(path: Path) -> str:
    """Writes a path so that it cannot be taken for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def as_text(quoted: str) -> str:
    """A command from `shlex`, with the bytes that no text can hold left for the shell to make."""
    return _UNDECODED.sub(lambda byte: f"""'"$(printf '\\{ord(byte[0]) - 0xDC00:o}')"'""", quoted)


def run_command(scenario: Path, *options: str) -> str:
    """The command that runs a scenario's file."""
    return as_text(shlex.join(["chaoslab", "run", as_argument(scenario), *options]))


def is_text(name: str) -> bool:
    return not _UNDECODED.search(name)
