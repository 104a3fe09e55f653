"""Finds the interpreter that a file names for a user's own code."""

import shutil
from pathlib import Path

from chaoslab.config.errors import ConfigError, show


def find_interpreter(typed: str, folder: Path) -> Path:
    """The program at a path from `folder`, or else of that name on PATH.

    Links are not followed, since a virtual environment's Python is a link to another.
    """
    path = folder.absolute() / Path(typed).expanduser()
    if path.is_dir():
        raise ConfigError(f'{show(typed)} is a folder; name the program, as in ".venv/bin/python"')
    if found := shutil.which(path) or (Path(typed).name == typed and shutil.which(typed)):
        return Path(found).absolute()
    raise ConfigError(f"there is no program {show(typed)}, from this file's folder or on PATH")
