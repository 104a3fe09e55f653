"""The keys of a target file that name an ASGI app in place of a URL."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from chaoslab.config.errors import ConfigError, located
from chaoslab.config.interpreters import find_interpreter
from chaoslab.target_file.model import App
from chaoslab.target_file.routes import Toml
from chaoslab.target_file.template import fill

_FIRST_PORT = 8000
_DOTTED = r"[^\W\d]\w*(\.[^\W\d]\w*)*"
_NOT_WITH_APP = {
    "base_url": "the lab runs the app itself. A path prefix goes in each route's `path`",
    "start": "the lab starts the app itself",
    "origins": "an app on the virtual clock can reach no other server",
}


def origin_of_replica(number: int) -> str:
    """What a replica of an app is called. Nothing listens there."""
    return f"http://localhost:{_FIRST_PORT + number}"


def replica_at(origin: str) -> int:
    return int(origin.rpartition(":")[2]) - _FIRST_PORT


def read_app(tables: Toml, folder: Path, variables: Mapping[str, str]) -> App | None:
    if "app" not in tables:
        if "replicas" in tables:
            raise ConfigError("`replicas` goes with `app`. On sockets, make `base_url` a list")
        if "python" in tables:
            raise ConfigError("`python` goes with `app`. On sockets, name it in `start`")
        return None
    for key in (key for key in _NOT_WITH_APP if key in tables):
        raise ConfigError(f"`{key}` does not go with `app`: {_NOT_WITH_APP[key]}")
    with located("`app`"):
        entry = _entry(tables["app"])
    if "python" not in tables:
        return App(entry)
    with located("`python`"):
        return App(entry, find_interpreter(fill(tables["python"], variables), folder))


def found_in(app: App, folders: Iterable[Path]) -> App:
    """The app, to be imported from the first of those folders that has its module."""
    module = app.entry.partition(":")[0].replace(".", "/")
    files = (f"{module}.py", f"{module}/__init__.py")
    having = (each for each in folders if any((each / file).is_file() for file in files))
    return replace(app, folder=next((each.absolute() for each in having), None))


def _entry(typed: str) -> str:
    """`module:name`. A file's path does for the module, as in "shop/main.py:api"."""
    module, _, name = (part.strip() for part in typed.rpartition(":"))
    module = re.sub(r"[/\\]", ".", re.sub(r"^\.[/\\]|\.py$", "", module))
    name = name.removesuffix("()")
    if not (re.fullmatch(_DOTTED, module) and re.fullmatch(_DOTTED, name)):
        raise ConfigError(
            'expected "module:name", such as "shop.main:api", as it is imported from the folder '
            "of this file"
        )
    return f"{module}:{name}"
