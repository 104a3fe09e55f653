"""docs/extending/metric.md, followed to the letter."""

import json
import shlex

import pytest

from chaoslab_reports.history import events as h
from chaoslab_reports.history.stored import decode
from recipes import ROOT, Recipe

FILE = "reports/chaoslab_reports/checker/metrics/refusals.py"


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    recipe = Recipe("metric", tmp_path_factory.mktemp("checkout"))
    (command,) = recipe.commands
    recipe.done = recipe.chaoslab(*shlex.split(command))
    assert recipe.done.returncode == 0, recipe.done.stdout + recipe.done.stderr
    return recipe


def results(folder):
    return json.loads((folder / "results.json").read_text())


def test_the_new_metric_is_measured_and_judged(recipe):
    out = recipe.folder / "refusals"
    histories = [decode(file.read_bytes()) for file in sorted((out / "histories").iterdir())]
    refused = [
        sum(isinstance(each, h.RequestSeen) and bool(each.refused_with) for each in events)
        for events in histories
    ]
    runs = results(out)["runs"]
    assert [list(run["metrics"].items())[-1] for run in runs] == [
        ("refused_requests", count) for count in refused
    ]
    assert 0 < refused[0] < refused[2] < refused[3]
    assert [run["verdict"] for run in runs] == ["pass", "none"] * 2


def test_the_sweep_ranks_and_charts_it(recipe):
    out, title = recipe.folder / "refusals", "Refused requests per operation: default is lowest"
    assert title in " ".join(recipe.done.stdout.split())
    assert title in (out / "report.html").read_text("utf-8")
    assert (out / "charts" / "sweep-refusals-refused-requests.png").is_file()


def test_a_baseline_holds_it_to_its_threshold(recipe):
    text = (recipe.folder / "refusals.toml").read_text()
    (recipe.folder / "edited").mkdir()
    (recipe.folder / "edited/refusals.toml").write_text(
        text.replace('start = "3s"', 'start = "30s"')
    )
    options = ("--strategy=naive-poll", "--point=faults.1.for=30s", "--no-report")
    recipe.chaoslab("run", "edited/refusals.toml", *options, "--out=calmer")
    done = recipe.chaoslab("run", "refusals.toml", *options, "--baseline=calmer", "--out=again")
    (pair,) = results(recipe.folder / "again")["baseline"]["pairs"]
    assert done.returncode == 1
    assert any(line.startswith("refused requests: from ") for line in pair["regressions"])


def test_the_manual_has_it(recipe):
    code = "from tools.reference import metrics, thresholds as t; print(metrics.table(), t.table())"
    said = recipe.python("-c", code).stdout
    assert "| `refused_requests` | Requests that the gateway answered by itself" in said
    assert "| Refused requests | Cost | 25% of the baseline's plus 1 |" in said


def test_the_example_passes_the_linter(recipe):
    for command in (("check", "--ignore", "I001"), ("format", "--check")):
        done = recipe.python("-m", "ruff", *command, "--config", ROOT / "pyproject.toml", FILE)
        assert done.returncode == 0, done.stdout
