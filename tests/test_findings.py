"""The findings leave no scenario out, call a tie a tie, and do not rest on stale runs."""

import re

import pytest
from tools.findings import runs
from tools.findings.__main__ import commands
from tools.findings.table import run_rows
from tools.results import tables
from tools.results.figures import Measured
from tools.results.pages import RESULTS

from chaoslab.scenario.load import built_in_names
from lab_runs import play
from published import DATA, published_columns


def test_the_findings_give_the_command_of_every_scenario():
    published = {row["command"] for row in tables.read(DATA / "runs.csv")}
    assert published == {f"chaoslab {each}" for each in commands()}, "run `make findings`"
    text = "\n".join([(RESULTS / "findings.md").read_text("utf-8"), *published])
    named = set(re.findall(r"chaoslab run ([\w-]+)(?![\w/-])", text))
    assert named == set(built_in_names()) - {"polling-storm-short"}


def rows_of(strategy, seeds=1):
    run = play('duration = "20s"\n[devices]\ncount = 4\nkind = "mixed"', strategy).run
    return list(run_rows("run test", [run] * seeds))


def test_a_row_pools_its_seeds_and_each_kind_of_device_has_one_too():
    rows = rows_of("default", seeds=2)
    assert [(row["devices"], row["shown"]) for row in rows] == [
        ("all", 8),
        ("web", 4),
        ("mobile", 4),
    ]
    assert {(row["seeds"], row["requests_per_operation"]) for row in rows} == {(2, 2)}
    assert list(rows[0]) == published_columns("runs.csv")


def test_a_figure_exceeds_another_only_if_the_runs_bear_that_out():
    sse, socket = (Measured(rows_of(name)[0]) for name in ("default", "websocket"))
    assert socket.exceeds(sse, "bytes_per_operation")
    assert not sse.exceeds(socket, "bytes_per_operation")
    assert not sse.ties(socket, "bytes_per_operation")
    assert sse.ties(socket, "requests_per_operation")


@pytest.mark.parametrize(("missed", "is_tie"), [(2, True), (6, True), (20, False)])
def test_a_handful_of_events_is_a_tie(missed, is_tie):
    some, none = (Measured({"operations": 500, "missed_terminal": n}) for n in (missed, 0))
    assert some.ties(none, "missed_terminal") == is_tie


def test_a_command_is_run_again_only_when_its_runs_are_stale(tmp_path, monkeypatch):
    made = []

    def pretend(*words):
        words[words.index("--out") + 1].mkdir(exist_ok=True)
        made.append(words)

    def is_run(scenario, code, *, any_code=False):
        monkeypatch.setattr(runs, "_scenarios_digest", lambda words: scenario)
        monkeypatch.setattr(runs, "_code_digest", lambda: code)
        made.clear()
        runs.folder_of("run calm", tmp_path, any_code=any_code)
        return bool(made)

    monkeypatch.setattr(runs, "chaoslab", pretend)
    assert is_run("calm", "old")
    assert not is_run("calm", "old")
    assert not is_run("calm", "new", any_code=True)
    assert is_run("calm", "new")
    assert is_run("edited", "new", any_code=True)
