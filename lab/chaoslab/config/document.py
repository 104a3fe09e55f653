"""From a file to its text, and from the text to TOML tables."""

import re
import sys
import tomllib
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from chaoslab.config import limits
from chaoslab.config.errors import ConfigError, shorten

_TOO_LARGE = f"the file is over {limits.FILE_BYTES / 1e6:g} MB, the most that the lab reads"
_SAVE_AS = "Save it as UTF-8, rather than UTF-16 (Unicode) or ANSI"

# tomllib takes quadratic time and memory over the parts of a dotted key.
_LONG_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{limits.KEY_PARTS}}}"""
)
_POSITION = re.compile(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", re.DOTALL)
_UNQUOTED = re.compile(r"""\s*([\w-]+)\s*=\s*([^\s"'\[{#][^"#]*)(?:#.*)?""")


def read_text(path: Path | None) -> str:
    """The text of a file, or of standard input. It must be UTF-8 and within the limit on size."""
    try:
        if path and path.is_dir():
            raise ConfigError("this is a folder; expected a TOML file, such as one inside it")
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as file:
            data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"the file cannot be read: {error.strerror}") from None
    if len(data) > limits.FILE_BYTES:
        raise ConfigError(_TOO_LARGE)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"line {line}: the file is not UTF-8 text. {_SAVE_AS}") from None


def read_toml(
    text: str, parse_float: Callable[[str], float] = float, *, secret: bool = False
) -> dict[str, Any]:
    """The tables of a text. A syntax error names its line and a cure, and quotes no `secret`."""
    if len(text) > limits.FILE_BYTES:
        raise ConfigError(_TOO_LARGE)
    if "\0" in text:
        raise ConfigError(f"the file has zero bytes in it, so it is not UTF-8 text. {_SAVE_AS}")
    if key := _LONG_KEY.search(text):
        line = text.count("\n", 0, key.start()) + 1
        raise ConfigError(f"line {line}: a key has over {limits.KEY_PARTS} dotted parts")
    text = text.removeprefix("\ufeff")
    try:
        return tomllib.loads(text, parse_float=parse_float)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(_syntax_error(text, str(error), secret)) from None
    except RecursionError:
        raise ConfigError("lists or tables are nested too deeply to read") from None
    except ValueError:
        raise ConfigError("a number has too many digits to read") from None


def _syntax_error(text: str, message: str, secret: bool) -> str:
    position = _POSITION.fullmatch(message)
    reason, number = position.groups() if position else (message, None)
    lines = text.split("\n") if number else text.rstrip().split("\n")
    number = int(number or len(lines))
    line = lines[number - 1].strip(" \t\r")
    if "\r" in line:
        return f"line {number}: it ends in CR alone. Save the file with LF or CRLF line endings"
    line = shorten(line)
    quoted = "" if secret else f": `{line}`"
    return (
        f"line {number}: not valid TOML ({shorten(reason)}){quoted}{_advice(line, reason, secret)}"
    )


def _advice(line: str, reason: str, secret: bool) -> str:
    if "twice" in reason or "overwrite" in reason or "immutable" in reason:
        if header := re.match(r"\[+\s*(faults|expect)\s*\]", line):
            return f". Start every one of these tables with [[{header[1]}]], in double brackets"
        return ". A key or a table can appear only once"
    if re.search("[\u2018-\u201f«»]", line):
        return '. Use straight quotes (") in place of curly ones'
    if line.startswith("```"):
        return ". Remove the Markdown fence lines around the text"
    if not line.replace("\t", " ").isprintable():
        return ". Remove the invisible character, or type a plain space in its place"
    if unquoted := _UNQUOTED.fullmatch(line):
        key, value = unquoted[1], unquoted[2].strip()
        if value.lower() in ("true", "false"):
            return f". Write it in lower case: {key} = {value.lower()}"
        if re.fullmatch("[0-9]+,[0-9,]+", value):
            return ". Write numbers without commas, as in 1.5 or 1500"
        if re.fullmatch(r"[0-9]{1,3}([. '][0-9]{3})+", value):
            cure, mended = ". Write the digits alone", re.sub("[^0-9]", "", value)
        else:
            cure, mended = ". Put the value in quotes", f'"{value}"'
        return cure if secret else f"{cure}: {key} = {mended}"
    if re.match(r"[\w-]+\s*:", line):
        return ". Write key = value, with an equals sign"
    if line.startswith((";", "//")):
        return ". Comments start with #"
    if re.match(r"[^=\[]*\w \w[^=]*=|\[[^\"']*(?:\w \w|[^\x00-\x7f])", line):
        return ". Put a name with spaces or accents in quotes"
    return ""
