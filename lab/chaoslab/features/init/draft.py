"""A target file in the making: its tables, a remark on each value, and how it is written."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, Literal, NamedTuple

from chaoslab.config.errors import ConfigError, printable
from chaoslab.config.write import write_key, write_value
from chaoslab.features.init.sample import SLOT, has_half_character, leaves, rewrite, slot, spell
from chaoslab.features.init.variables import Variables
from chaoslab.target_file.load import parse_target, remote_origins
from chaoslab.target_file.model import Target

TODO: Final = "TODO"  # as a selector it matches nothing, and as a state it is never reached
TOP = ""
_WIDTH = 100
_ORDER = (TOP, "headers", "setup", "submit", "status", "events", "long_poll", "websocket")

Table = dict[str, Any]
Mark = Literal["", "GUESS", "TODO"]


class Remark(NamedTuple):
    """Where a value came from. A GUESS may be wrong, and a TODO is for the user to fill in."""

    mark: Mark
    text: str

    def __str__(self) -> str:
        return f"{self.mark}: {self.text}" if self.mark else self.text


def guess(text: str) -> Remark:
    return Remark("GUESS", text)


@dataclass
class Draft:
    """A target file's tables. Their text has slots, as a `Sample`'s has."""

    out: str  # where it will be saved
    variables: Variables = field(default_factory=Variables)
    tables: dict[str, Table] = field(default_factory=dict)  # with `app`, if the file is for one
    remarks: dict[tuple[str, str], Remark] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # for the top of the file, and the terminal
    examples: list[str] = field(default_factory=list)  # commented out, at the end

    def put(self, table: str, key: str, value: Any, remark: Remark | None = None) -> None:
        self.tables.setdefault(table, {})[key] = value
        if remark:
            self.remarks[table, key] = remark

    def marked(self, mark: Mark) -> list[str]:
        """The keys whose remarks have that mark, as in "[status] state"."""
        found = (place for place, remark in self.remarks.items() if remark.mark == mark)
        kept = ((table, key) for table, key in found if table or key in self.tables[TOP])
        return [f"[{table}] {key}" if table else key for table, key in kept]

    @property
    def needs(self) -> list[str]:
        """The environment variables that the file uses."""
        texts = (leaf.value for leaf in leaves(self.tables) if isinstance(leaf.value, str))
        names = (name for text in texts for name in SLOT.findall(text))
        return list(dict.fromkeys(name[1:] for name in names if name.startswith("$")))

    @property
    def unset(self) -> list[str]:
        """Those whose values neither the sample nor the environment gave."""
        return [name for name in self.needs if not self.variables.value(name)]

    @property
    def missing_files(self) -> list[str]:
        files = self.tables["submit"].get("files", {}).values()
        return [file for file in files if not (Path(self.out).parent / file).is_file()]

    @property
    def is_remote(self) -> bool:
        return bool(remote_origins(self.standing_in().load()))

    def standing_in(self) -> "Draft":
        """A copy that loads before the user has set its variables and found its uploads."""
        variables = Variables()
        for name in self.needs:
            is_base = self.tables[TOP].get("base_url", "").startswith(slot(f"${name}"))
            value = self.variables.value(name)
            variables.set(
                name,
                value if value.isprintable() and value else "http://localhost" if is_base else "1",
            )
        submit = {key: value for key, value in self.tables["submit"].items() if key != "files"}
        return Draft(self.out, variables, self.tables | {"submit": submit})

    def check(self) -> None:
        """Raises ConfigError if the file would not load."""
        self.standing_in().load()

    def shown(self, text: str) -> str:
        """Text that is safe for a comment or a terminal."""
        return printable(self.variables.redact(SLOT.sub(lambda mark: spell(mark[0]), text)))

    def load(self, **tables: Table) -> Target:
        """The file as the lab reads it, with `tables` in place of its own."""
        text = "\n".join(Draft(self.out, tables=self.tables | tables)._table_lines())
        if has_half_character(text):
            raise ConfigError(
                "it has bytes that are not UTF-8 text, which a target file cannot hold"
            )
        known = {name: self.variables.value(name) for name in self.needs}
        return parse_target(text, "the draft", known, Path(self.out).absolute().parent)

    def text(self, source: str) -> str:
        intro = [
            f"Drafted by `chaoslab init` from {source}. Read each line marked GUESS, fill in any "
            f"marked TODO, and run: chaoslab verify {self.out}",
            *self.notes,
        ]
        if self.needs:
            intro.append("Set these environment variables:")
        lines = [line for paragraph in intro for line in self._comment(paragraph)]
        lines += [f"#   {self.shown(self.variables.describe(name))}" for name in self.needs]
        lines += ["", *self._table_lines()]
        for example in self.examples:
            lines += ["", *(line for each in example.split("\n") for line in self._comment(each))]
        return "\n".join(lines) + "\n"

    def _table_lines(self) -> Iterator[str]:
        for name in filter(self.tables.get, _ORDER):
            if name:
                yield from ("", "[[setup]]" if name == "setup" else f"[{name}]")
            for key, value in self.tables[name].items():
                lines = _entry(key, rewrite(value, lambda leaf: _spelt(leaf.value)))
                comment = self._comment(str(self.remarks.get((name, key), "")))
                if len(lines) == len(comment) == 1 and len(lines[0] + comment[0]) < _WIDTH - 1:
                    yield f"{lines[0]}  {comment[0]}"
                else:
                    yield from (*comment, *lines)

    def _comment(self, text: str) -> list[str]:
        wrapped = textwrap.wrap(
            self.shown(text), _WIDTH - 2, break_long_words=False, break_on_hyphens=False
        )
        return [f"# {line}" for line in wrapped]


def _spelt(value: Any) -> Any:
    return spell(value) if isinstance(value, str) else value


def _entry(key: str, value: Any) -> list[str]:
    """A key's line, or a line for each part of a table that is too long for one."""
    line = f"{write_key(key)} = {write_value(value)}" if value != {} else f"{write_key(key)} = {{}}"
    if len(line) <= _WIDTH or not isinstance(value, dict):
        return [line]
    return [f"{write_key(key)}.{each}" for name in value for each in _entry(name, value[name])]
