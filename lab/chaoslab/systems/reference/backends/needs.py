"""What each back end needs, and how to get what is missing."""

import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from chaoslab.errors import UsageError
from chaoslab_server.jobs.model import Backend


class Needs(NamedTuple):
    modules: tuple[str, ...]
    program: str
    install: str


NEEDS: dict[Backend, Needs] = {
    "bullmq": Needs(
        ("bullmq", "aiohttp"),
        "redis-server",
        "`sudo apt-get install redis-server` or `brew install redis`",
    ),
    "temporal": Needs(
        ("temporalio", "aiohttp"),
        "temporal",
        "`conda install -c conda-forge temporalio-cli` or `brew install temporal`",
    ),
}


def find_program(backend: Backend) -> Path | None:
    found = shutil.which(NEEDS[backend].program)
    return Path(found).absolute() if found else None


def lacking(backend: Backend, *, private: bool) -> list[str]:
    """A sentence on each. Only a `private` one needs the program on this machine."""
    needs, found = NEEDS[backend], []
    if absent := [module for module in needs.modules if find_spec(module) is None]:
        command = shlex.join([sys.executable, "-m", "pip", "install", f"chaoslab[{backend}]"])
        found.append(f"Python lacks {' and '.join(absent)}: run `{command}`.")
    if private and find_program(backend) is None:
        found.append(f"`{needs.program}` is not on PATH: install it with {needs.install}.")
    return found


def require(backend: Backend, *, private: bool) -> None:
    if missing := lacking(backend, private=private):
        raise UsageError(f"Jobs cannot run on {backend} yet. {' '.join(missing)}")
