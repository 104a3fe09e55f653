import re
from pathlib import Path

from chaoslab.scenario.load import parse
from chaoslab.target_file.load import parse_target
from chaoslab.target_file.probes import KEY_PROBES
from chaoslab.target_file.schema import KEYS, TOP_KEYS

DOCS = Path(__file__).parents[3] / "docs"


def test_the_reference_names_every_key():
    listed = re.findall(
        r"(?m)^- `(?:\w+\.)?(\w+)", (DOCS / "reference/target.md").read_text("utf-8")
    )
    assert {key for keys in (TOP_KEYS, *KEYS.values()) for key in keys} <= set(listed)


def test_the_examples_are_valid():
    page = (DOCS / "how-to/test-your-api.md").read_text("utf-8")
    example, accepted, scenario = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert len(parse(scenario, "manual").expect) == 2
    target = parse_target(example + accepted, "manual", {"API_TOKEN": "x"})
    assert (set(target.routes), target.accept) == (
        {"status", "events"},
        (*KEY_PROBES, "lost-response", "double-tap"),
    )
