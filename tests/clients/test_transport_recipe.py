"""examples/extending/backoff_poll.py, added as it says."""

import json
import shlex
import socket

import pytest

from chaoslab.features.safeguards import SAFEGUARDS
from chaoslab_reports.history import events as h
from chaoslab_reports.history.stored import decode
from lab_runs import chaoslab
from recipes import ROOT, Recipe

EXAMPLE = "clients/chaoslab_clients/transports/backoff_poll.py"


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    return Recipe("backoff_poll", tmp_path_factory.mktemp("checkout"))


def follow(recipe, number):
    done = recipe.chaoslab(*shlex.split(recipe.commands[number]))
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def histories(folder):
    return [list(decode(file.read_bytes())) for file in (folder / "histories").iterdir()]


def test_the_new_transport_is_swept_described_and_judged(recipe):
    follow(recipe, 0)
    asked, words = {}, {}
    for start, *events in histories(recipe.folder / "polling"):
        requests = [each for each in events if isinstance(each, h.RequestSeen) and not each.device]
        asked[start.strategy, start.point.keys[0].value] = len(requests) - 1
        words[start.strategy] = start.strategy_description
    # With each round trip, `ours` asks at about 0, 0.6, 1.7, 3.8, 7.9, 16, 32 and 62 s.
    assert (asked["ours", 1], asked["ours", 50]) == (3, 8)
    assert (asked["poll", 1], asked["poll", 50]) == (2, 11)
    assert words["ours"] == "polling that slows to every 30 s; every safeguard on"
    runs = json.loads((recipe.folder / "polling" / "results.json").read_text())["runs"]
    assert [run["verdict"] for run in runs] == ["pass"] * 6


def test_hunt_takes_its_built_in_strategy(recipe):
    assert "survived 5 schedules" in follow(recipe, 1)


def test_safeguards_tries_it_and_a_checkout_without_it_can_report_that(recipe):
    follow(recipe, 2)
    grid = recipe.folder / "grid"
    switched_off = {start.trial.without for start, *_ in histories(grid)}
    assert switched_off == {None, *SAFEGUARDS} - {"watchdog", "resume"}
    theirs = (grid / "summary.md").read_text()
    assert "Does not apply to backoff-poll" in theirs.replace("\\", "")
    assert chaoslab("report", grid).returncode == 0
    assert (grid / "summary.md").read_text() == theirs


def test_the_reader_and_a_target_know_its_traits(recipe, monkeypatch):
    file = recipe.folder / "x.toml"
    file.write_text(
        'duration = "1m"\nstrategies.a = { transport = "backoff-poll", fallback = "sse" }'
    )
    assert 'can fall back, not "backoff-poll"' in recipe.chaoslab("run", file).stderr
    target = ROOT / "examples" / "targets" / "polling-only.toml"
    with socket.create_server(("127.0.0.1", 0)) as idle:
        monkeypatch.setenv("API_URL", f"http://127.0.0.1:{idle.getsockname()[1]}")
        done = recipe.chaoslab("run", "calm", "--target", target)
    assert "what it has: --strategy poll --strategy backoff-poll" in done.stderr


def test_the_manual_has_it_and_the_example_passes_the_linters(recipe):
    table = recipe.python("-c", "from tools.reference.transports import table; print(table())")
    assert "- `backoff-poll`: Requests for the status, with a gap that doubles" in table.stdout
    settings = ("--config", ROOT / "pyproject.toml", EXAMPLE)
    for command in (
        ("ruff", "check", "--ignore", "I001", *settings),
        ("ruff", "format", "--check", *settings),
        ("mypy", "--strict", EXAMPLE),
    ):
        done = recipe.python("-m", *command)
        assert done.returncode == 0, done.stdout
