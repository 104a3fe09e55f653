"""The reference page agrees with the reader."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from chaoslab.faults.record import fault_types
from chaoslab.scenario.load import parse
from chaoslab.scenario.schema import KEYS, SECTIONS
from chaoslab_clients.strategy import BUILT_IN

PAGE = (Path(__file__).parents[3] / "docs" / "scenarios.md").read_text("utf-8")
EXAMPLES = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)


def test_every_example_parses() -> None:
    assert EXAMPLES
    for number, example in enumerate(EXAMPLES, 1):
        parse(example, f"example {number}")


def test_every_key_fault_and_strategy_is_there() -> None:
    names = {key for keys in KEYS.values() for key in keys} | {*fault_types(), *BUILT_IN}
    assert [name for name in names if not re.search(rf"`\[*{name}[`\].]", PAGE)] == []


@pytest.mark.parametrize("section", SECTIONS)
def test_the_stated_defaults_are_the_real_ones(section: str) -> None:
    table = PAGE.split(f"### `[{section}]`")[1].split("\n#")[0]
    defaults = dict(re.findall(r"^\| `(\w+)` \| `(.+?)` \|", table, re.MULTILINE))
    assert defaults.keys() == KEYS[f"[{section}]"].keys()
    bare = parse('duration = "1m"', "trial")
    lines = [bare.source, *(f"{section}.{key} = {value}" for key, value in defaults.items())]
    assert replace(parse("\n".join(lines), "trial"), source=bare.source) == bare
