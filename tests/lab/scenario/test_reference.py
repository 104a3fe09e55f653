"""The manual's pages on scenarios agree with the reader."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from chaoslab.faults.record import fault_types
from chaoslab.scenario.load import parse
from chaoslab.scenario.schema import KEYS, SECTIONS
from chaoslab_clients.strategy import BUILT_IN
from chaoslab_reports.checker.metrics import METRICS

DOCS = Path(__file__).parents[3] / "docs"
PAGE = (DOCS / "reference/scenario.md").read_text("utf-8")


def defaults_after(mark):
    return re.findall(r"(?m)^- `(\w+ = .+?)`:", re.split(r"\n[#<]", PAGE.split(mark)[1])[0])


def test_the_example_parses_with_and_without_its_sweep():
    page = (DOCS / "how-to/write-a-scenario.md").read_text("utf-8")
    example, sweep = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert parse(example, "ours").compare == ("default", "ours")
    assert len(parse(example + sweep, "ours").points) == 6


def test_every_key_fault_and_strategy_is_there():
    names = {key for keys in KEYS.values() for key in keys} | {*fault_types(), *BUILT_IN}
    assert [name for name in names - {*METRICS} if not re.search(rf"`\[*{name}[`\]. ]", PAGE)] == []


@pytest.mark.parametrize("section", SECTIONS)
def test_the_stated_defaults_are_the_real_ones(section):
    defaults = defaults_after(f"### `[{section}]`")
    assert len(defaults) == len(KEYS[f"[{section}]"])
    bare = parse('duration = "1m"', "trial")
    stated = parse("\n".join([bare.source, f"[{section}]", *defaults]), "trial")
    assert replace(stated, source=bare.source) == bare


def test_the_stated_defaults_of_a_strategy_give_default():
    lines = ['duration = "1m"', "[strategies.stated]", *defaults_after("keys strategy -->")]
    assert len(lines) > 20
    assert parse("\n".join(lines), "trial").strategies["stated"] == BUILT_IN["default"]
