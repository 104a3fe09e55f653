import re
from pathlib import Path

from chaoslab.scenario.load import parse
from chaoslab.target_file.load import parse_target
from chaoslab.target_file.schema import KEYS

MANUAL = (Path(__file__).parents[3] / "docs" / "targets.md").read_text()


def test_the_manual_names_every_key():
    assert [key for keys in KEYS.values() for key in keys if f"`{key}`" not in MANUAL] == []


def test_its_examples_are_valid():
    example, scenario = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)
    assert len(parse(scenario, "manual").expect) == 2
    assert set(parse_target(example, "manual", {"API_TOKEN": "x"}).routes) == {"status", "events"}
