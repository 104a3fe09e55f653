"""What a guest process runs, and the command that starts it."""

import importlib.util
import json
import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import chaoslab_guest
from chaoslab.guests import node

_GUEST_PACKAGE = Path(chaoslab_guest.__file__).parent
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts")
# Pure Python, so any interpreter can load the lab's copy. Its own copy comes first.
_LENT = ("uvicorn", "h11", "wsproto", "click")


@dataclass(frozen=True)
class Program:
    """A user's server or client."""

    role: Literal["server", "client"]
    entry: str  # "module:name", or a client's module or JavaScript file
    path: Path  # the folder to import from
    python: str | Path | None = None  # its interpreter; by default the lab's own, or Node

    @property
    def is_javascript(self) -> bool:
        return self.entry.endswith(_JAVASCRIPT)

    def command(self, control: int) -> list[str]:
        """The command for its fork server, which takes requests on the descriptor `control`."""
        # -P keeps the package's own folder off the path, and -B leaves no .pyc files behind.
        launch = ["-P", "-B", "-u", str(_GUEST_PACKAGE / "launch.py"), _lent_folders()]
        launch.append(str(control))
        if self.is_javascript:
            return [sys.executable, *launch, *node.command(self.entry, self.python)]
        return [str(self.python or sys.executable), *launch]

    def environment(self) -> dict[str, str]:
        if self.is_javascript:
            return node.environment()
        fixed = {"PYTHONHASHSEED": "0", "PYTHONIOENCODING": "utf-8:backslashreplace"}
        # With threads of its own, NumPy could not be imported before a fork.
        return {"TZ": "UTC", "OPENBLAS_NUM_THREADS": "1", **os.environ, **fixed}


@cache
def _lent_folders() -> str:
    specs = filter(None, map(importlib.util.find_spec, _LENT))
    return json.dumps({spec.name: str(Path(spec.origin or "").parents[1]) for spec in specs})
