"""A request as a curl command, a HAR file or an OpenAPI document gives it, and how it is read.

Its text is literal, but for slots. Those have marks of their own until `spell` writes them for a
target file, so that braces which the user typed are never taken for placeholders.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from email import message_from_string, policy
from pathlib import Path
from typing import Any, NamedTuple

from chaoslab.config.errors import ConfigError

SLOT = re.compile("\ufdd0(\\$?\\w+)\ufdd1")  # noncharacters, which no real text has
FORM, JSON, MULTIPART = (
    "application/x-www-form-urlencoded",
    "application/json",
    "multipart/form-data",
)
_DEEPEST = 12


@dataclass
class Sample:
    """One request. `url` is whole, and a multipart body is in `fields` and `files`."""

    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    body: str | None = None
    fields: list[tuple[str, str]] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # paths, by field
    login: str | None = None  # user:password
    prefix: str = ""  # the part of the URL's path that belongs in `base_url`
    notes: list[str] = field(default_factory=list)

    def header(self, name: str) -> str:
        return next((text for each, text in self.headers.items() if each.lower() == name), "")

    def split_multipart(self) -> None:
        """Moves a multipart body, as a browser copies it, to `fields` and `files`."""
        kind = self.header("content-type")
        if not (self.body and kind.lower().startswith(MULTIPART)):
            return
        message = message_from_string(f"Content-Type: {kind}\n\n{self.body}", policy=policy.HTTP)
        for part in message.iter_parts():
            name = str(part.get_param("name", "", "content-disposition"))
            if (file := part.get_filename()) is None:
                self.fields.append((name, str(part.get_payload())))
            else:  # a name alone: a recording must not choose which local file is sent
                self.files[name] = Path(file).name or "upload"
        if not (self.fields or self.files):
            raise ConfigError("its multipart body has no part with the boundary of Content-Type")
        self.body = None


class Leaf(NamedTuple):
    """A single value in a JSON document, and the keys and indexes that lead to it."""

    path: tuple[str | int, ...]
    value: Any

    @property
    def selector(self) -> str:
        text = ""
        for step in self.path:
            if isinstance(step, int):
                text += f"[{step}]"
            else:
                plain = re.fullmatch(r"[A-Za-z_]\w*", step, re.ASCII)
                text += "." + (step if plain else json.dumps(step))
        return text.removeprefix(".") or "@"

    @property
    def name(self) -> str:
        """Its own key, as `words` writes it."""
        return next((words(step) for step in reversed(self.path) if isinstance(step, str)), "")

    @property
    def full_name(self) -> str:
        return " ".join(words(step) for step in self.path if isinstance(step, str))


def leaves(data: Any, path: tuple[str | int, ...] = (), *, lists: bool = True) -> Iterator[Leaf]:
    if not isinstance(data, dict | list):
        yield Leaf(path, data)
    elif len(path) < _DEEPEST and (lists or isinstance(data, dict)):
        for step, part in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves(part, (*path, step), lists=lists)


def rewrite(data: Any, change: Callable[[Leaf], Any], path: tuple[str | int, ...] = ()) -> Any:
    """A copy of a document, with what `change` gives for each leaf."""
    if isinstance(data, dict):
        return {key: rewrite(part, change, (*path, key)) for key, part in data.items()}
    if isinstance(data, list):
        return [rewrite(part, change, (*path, index)) for index, part in enumerate(data)]
    return change(Leaf(path, data))


def words(name: str) -> str:
    """A name's words in lower case, so that `jobId`, `JOB_ID` and `Job-Id` are all "job id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def slot(name: str) -> str:
    """The mark for a placeholder such as "key", or for a variable such as "$TOKEN"."""
    return f"\ufdd0{name}\ufdd1"


def spell(text: str) -> str:
    """Text as a target file has it: slots in braces, and other braces escaped."""
    text = re.sub(r"\{(?=[\w. -]+\})", r"\\{", text)
    return SLOT.sub(
        lambda mark: f"${{{mark[1][1:]}}}" if "$" in mark[1] else f"{{{mark[1]}}}", text
    )


def has_half_character(text: str) -> bool:
    return bool(re.search("[\ud800-\udfff]", text))


def parse_json(text: str | bytes | None) -> Any:
    """The document in a text, or None if it is not JSON."""
    try:
        return json.loads(text or "")
    except (ValueError, RecursionError):
        return None


def read_file(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        raise ConfigError(f"the file cannot be read: {error.strerror}") from None
    if len(data) > most:
        raise ConfigError(f"the file is over {most / 1e6:g} MB, the most that `init` reads")
    return data
