"""From a Python dict to the text of the file that would hold it."""

from collections.abc import Mapping
from typing import Any

from chaoslab.config import limits, values
from chaoslab.config.errors import ConfigError, Unexpected, located, shorten
from chaoslab.config.write import write_key, write_value


def name_and_text(table: Mapping[str, object], unnamed: str) -> tuple[str, str]:
    """The dict's `name`, which a file has from its path, and the rest of it as TOML."""
    rest = dict(table)
    with located(f"{unnamed}: `name`"):
        name = values.text(limits.NAME_LENGTH)(rest.pop("name", unnamed))
        if not (name and name.isprintable()):
            raise Unexpected(name, "a name of printable text, on one line")
    return name, text_of(rest, name)


def text_of(table: Mapping[str, object], name: str) -> str:
    """The dict as TOML. Messages call it `name`."""
    with located(name):
        top, tables = [], []
        for key, value in _plain(table, ()).items():
            if isinstance(value, dict):
                tables.append(f"[{write_key(key)}]\n{_lines(value)}")
            elif isinstance(value, list) and value and all(isinstance(v, dict) for v in value):
                tables += [f"[[{write_key(key)}]]\n{_lines(each)}" for each in value]
            else:
                top.append(_lines({key: value}))
    # Half of a surrogate pair becomes an escape, which the reader refuses.
    return "\n".join(["".join(top), *tables]).encode(errors="backslashreplace").decode()


def _lines(table: dict[str, object]) -> str:
    return "".join(f"{write_key(key)} = {write_value(value)}\n" for key, value in table.items())


def _plain(value: object, path: tuple[str, ...]) -> Any:
    """The value in the types that TOML has. Raises ConfigError for any other."""
    where = f"`{shorten('.'.join(path))}`: " if path else ""
    if len(path) > limits.KEY_PARTS:
        raise ConfigError(f"{where}lists or tables are nested too deeply to read")
    if isinstance(value, Mapping):
        if odd := [key for key in value if not isinstance(key, str)]:
            raise ConfigError(f"{where}found the key {shorten(repr(odd[0]))}, expected text")
        return {key: _plain(each, (*path, key)) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, (*path, str(number))) for number, each in enumerate(value, 1)]
    if value is None:
        raise ConfigError(f"{where}found None. Write False to switch it off, or leave the key out")
    if not isinstance(value, str | int | float):
        expected = 'text such as "30s", a number, True, False, a list or a dict'
        raise ConfigError(f"{where}found a {type(value).__name__}, expected {expected}")
    return value
