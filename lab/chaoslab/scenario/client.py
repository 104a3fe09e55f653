"""A strategy that is the user's own code: a Python or JavaScript module."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chaoslab.config.errors import ConfigError, Unexpected, located, show
from chaoslab.config.interpreters import find_interpreter
from chaoslab.config.spelling import find, suggestion
from chaoslab.config.tables import key_error, place

# The key that names the interpreter of each kind of file.
INTERPRETERS = {".py": "python", **dict.fromkeys((".js", ".mjs", ".cjs", ".ts", ".mts"), "node")}
CLIENT_KEYS = ("client", "python", "node")


@dataclass(frozen=True)
class ClientModule:
    """A user's client. The lab knows nothing of its transport, timers or safeguards."""

    file: Path  # absolute
    interpreter: Path | None = None  # None is the lab's own Python, or `node`

    def keys(self, folder: Path | None) -> dict[str, object]:
        """Its keys, for a file in that folder or else anywhere."""
        keys = {"client": self.file, INTERPRETERS[self.file.suffix]: self.interpreter}
        return {key: _written(value, folder) for key, value in keys.items() if value}


def read_client(
    keys: dict[str, Any], base: ClientModule | None, folder: Path, title: str
) -> ClientModule:
    """The client of a table that names one, or whose base does. Paths count from `folder`."""
    for key in (key for key in keys if key not in CLIENT_KEYS):
        raise key_error(
            key,
            title,
            "this sets up the lab's own client, so it cannot apply to a `client` module. "
            "Remove it, and set that in the module",
        )
    if "client" in keys:
        with located(place("client", title)):
            base = ClientModule(_module(keys["client"], folder))
    assert base is not None
    fitting, interpreter = INTERPRETERS[base.file.suffix], base.interpreter
    for key in (key for key in keys if key != "client"):
        with located(place(key, title)):
            if key != fitting:
                raise ConfigError(f"{show(base.file.name)} is run by `{fitting}`")
            interpreter = find_interpreter(keys[key], folder)
    return ClientModule(base.file, interpreter)


def with_absolute_paths(value: Any, key: str = "") -> Any:
    """A scenario's tables, with each path of a client as it counts from the working folder."""
    if isinstance(value, dict):
        return {name: with_absolute_paths(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [with_absolute_paths(each, key) for each in value]
    # A sweep has such keys too, with dots in them.
    if isinstance(value, str) and (found := find(key.rpartition(".")[2], CLIENT_KEYS)):
        return str((_module if found == "client" else find_interpreter)(value.strip(), Path()))
    return value


def _module(typed: str, folder: Path) -> Path:
    # Unlike pathlib's, these functions do not raise for a name that cannot exist.
    file = Path(os.path.realpath(folder / os.path.expanduser(typed)))  # noqa: PTH111
    if file.suffix not in INTERPRETERS:
        raise Unexpected(typed, 'a .py, .js or .mjs file, such as "client.py"')
    if not os.path.isfile(file):  # noqa: PTH113
        beside = [each.name for each in file.parent.glob(f"*{file.suffix}")]
        hint = suggestion(file.name, beside)
        raise ConfigError(f"there is no file {file}{hint}")
    return file


def _written(value: Path, folder: Path | None) -> str:
    if folder is None:
        return str(value)
    relative = os.path.relpath(value, folder.resolve())
    return relative if os.sep in relative else f"./{relative}"
