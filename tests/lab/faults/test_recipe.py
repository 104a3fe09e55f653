"""examples/extending/resets.py, added as it says."""

import json
import shlex

import pytest

from chaoslab.faults.record import fault_types
from chaoslab.features.safeguards import FAULT_KINDS
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as h
from chaoslab_reports.history.stored import decode
from recipes import ROOT, Recipe

SCHEDULES = """
import json
from chaoslab.features.hunt.draw import blank_schedule, draw_schedule
from chaoslab.scenario.load import parse
from chaoslab.scenario.write import write_scenario

blank = blank_schedule(parse('duration = "1h"', "blank"), "default")
drawn = [draw_schedule(blank, 1, number) for number in range(400)]
texts = [write_scenario(each) for each in drawn]
assert [parse(text, "x").faults for text in texts] == [each.faults for each in drawn]
print(json.dumps(texts))
"""
QUESTIONS = """
from chaoslab.features.safeguards import select_trials
from tools.reference.faults import table

print(table())
start = select_trials(["sse"], ["resets"], devices=1, seed=1)[-1].first_event()
print(start.faults, f"among {start.trial.fault_kinds} kinds")
"""


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    return Recipe("resets", tmp_path_factory.mktemp("checkout"))


def test_the_new_fault_is_swept_injected_and_judged(recipe):
    done = recipe.chaoslab(*shlex.split(recipe.commands[0]))
    assert done.returncode == 0, done.stderr
    out = recipe.folder / "resets"
    resets = {}
    for file in (out / "histories").iterdir():
        start, *_ = events = list(decode(file.read_bytes()))
        (swept,) = start.point.keys
        assert (swept.key, swept.unit) == ("faults.1.every", "seconds")
        assert start.faults == (f"resets at 2 s for 15 s, every {swept.value:g} s",)
        # This checkout has no such fault, so the history alone says how to judge it.
        assert (list(start.fault_traits), assess(events).verdict) == (["resets"], "pass")
        failed = [each for each in events if isinstance(each, h.Attempted) and not each.ok]
        resets[swept.value] = {round(each.at, 3) for each in failed}
    assert resets[20] == {2}
    assert {2} < resets[3] <= {2, 5, 8, 11, 14, 17}


def test_its_key_is_refused_on_another_fault(recipe):
    (recipe.folder / "x.toml").write_text('duration = "1m"\nfaults = {kind = "kill", every = "1s"}')
    done = recipe.chaoslab("run", "x.toml")
    assert (done.returncode, 'only a "resets" fault takes this key' in done.stderr) == (2, True)


def test_hunt_draws_it_and_leaves_the_other_schedules_as_they_were(recipe, capsys):
    exec(SCHEDULES, {})
    before = json.loads(capsys.readouterr().out)
    after = json.loads(recipe.python("-c", SCHEDULES).stdout)
    with_it = [text for text in after if 'kind = "resets"' in text]
    assert [new for old, new in zip(before, after, strict=True) if new != old] == with_it
    kinds = 1 + sum(kind.hunted for kind in fault_types().values())
    assert len(with_it) == pytest.approx(400 * 2.5 / kinds, rel=0.35)  # 2.5 faults to a schedule
    assert all("\nevery = " in text for text in with_it)
    assert set(after[1:31]) & set(with_it), "the example's hunt must try it"
    done = recipe.chaoslab(*shlex.split(recipe.commands[1]))
    assert (done.returncode, "survived 30 schedules" in done.stdout) == (0, True), done.stderr


def test_the_manual_and_safeguards_have_it(recipe):
    said = recipe.python("-c", QUESTIONS).stdout
    assert "- `resets`: Every open connection is reset at intervals" in said
    assert '  - `every = "5s"`: Time between resets.' in said
    assert "resets 5 s to 15 s after the first tap for 1 min, every 5 s" in said
    assert f"among {len(FAULT_KINDS) + 1} kinds" in said


def test_the_example_passes_the_linter(recipe):
    options = ("--config", ROOT / "pyproject.toml", "lab/chaoslab/faults/resets.py")
    for command in (("check", "--ignore", "I001"), ("format", "--check")):
        done = recipe.python("-m", "ruff", *command, *options)
        assert done.returncode == 0, done.stdout
