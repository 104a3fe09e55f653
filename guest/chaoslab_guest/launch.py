"""`python -m chaoslab_guest`, for an interpreter in which the lab is not installed.

It is run as a script. PYTHONPATH would expose all of the lab's site-packages, so a finder offers
this package and the lent ones, by name.
"""

import json
import os
import runpy
import sys
from importlib.machinery import ModuleSpec, PathFinder


class _Finder:
    """Finds top-level packages, each in a given folder."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        folder = self._folders.get(name)
        return PathFinder.find_spec(name, [folder]) if folder else None


if __name__ == "__main__":
    here = os.path.dirname(os.path.dirname(__file__))  # noqa: PTH120
    sys.meta_path.insert(0, _Finder({"chaoslab_guest": here}))
    sys.meta_path.append(_Finder(json.loads(sys.argv.pop(1))))
    runpy.run_module("chaoslab_guest", run_name="__main__")
