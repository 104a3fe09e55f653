"""The runs behind the findings. Each command has a folder, and runs again only if that is stale."""

import hashlib
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from slugify import slugify

from chaoslab.plan.selection import HEADLINE
from chaoslab.scenario.load import built_in_names, load

_CODE = ("clients", "lab", "reports", "server")


def chaoslab(*words: str | Path) -> None:
    """Runs a command of the lab. Exits if it fails, as it does when an expectation is not met."""
    command = [sys.executable, "-m", "chaoslab", *map(str, words)]
    print(shlex.join(command[2:]), flush=True)
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}\nThe findings are left as they were, because that command failed.")


def folder_of(command: str, home: Path, *, any_code: bool) -> Path:
    """The run folder of a `chaoslab` command. With `any_code`, older code may have made it."""
    path, words = home / slugify(command), command.split()
    # Beside the folder, which is the command's own.
    stamp = path.with_suffix(".stamp")
    scenarios, code = _scenarios_digest(words), _code_digest()
    was = stamp.read_text("utf-8").split() if stamp.is_file() and path.is_dir() else []
    if scenarios not in was or not (any_code or code in was):
        stamp.unlink(missing_ok=True)
        chaoslab(*words, "--out", path, *["--no-report"] * (words[0] == "run"))
        stamp.write_text(f"{scenarios} {code}\n", "utf-8")
    return path


def _scenarios_digest(words: Sequence[str]) -> str:
    names = [word for word in words if word in built_in_names() or word.endswith(".toml")]
    sources = (load(name).source for name in names or HEADLINE * (words[0] == "run"))
    return _digest(text.encode() for text in (*words, *sources))


@cache
def _code_digest() -> str:
    files = sorted(file for folder in _CODE for file in Path(folder).rglob("*.py"))
    return _digest(file.read_bytes() for file in (*files, Path("constraints.txt")))


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()
