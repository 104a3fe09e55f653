"""examples/extending/refusals.py, added as it says."""

import json
import re
import shlex

import pytest

from chaoslab_reports.history import events as h
from chaoslab_reports.history.stored import decode
from recipes import ROOT, Recipe

FILE = "reports/chaoslab_reports/checker/metrics/refusals.py"


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    recipe = Recipe("refusals", tmp_path_factory.mktemp("checkout"))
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
    out, title = recipe.folder / "refusals", "Refused requests per operation: SSE is lowest"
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
    assert "- `refused_requests`: Requests that the gateway answered by itself" in said
    assert "refused requests | 25% plus 1 |" in said


def test_the_example_passes_the_linter(recipe):
    for command in (("check", "--ignore", "I001"), ("format", "--check")):
        done = recipe.python("-m", "ruff", *command, "--config", ROOT / "pyproject.toml", FILE)
        assert done.returncode == 0, done.stdout


@pytest.fixture(scope="module")
def harmful(tmp_path_factory):
    """The example, with the field that its last comment gives it."""
    recipe = Recipe("refusals", tmp_path_factory.mktemp("harmful"))
    text = (recipe.folder / FILE).read_text().replace("    Metric,", "    Harm, Metric,")
    field = re.sub(r"(?m)^# ", "", text[text.index("# harm = ") :])
    (recipe.folder / FILE).write_text(text.replace("bounds=rising,", f"bounds=rising, {field},"))
    return recipe


def test_a_new_harm_does_not_hold_up_in_any_report(harmful):
    text = (harmful.folder / "refusals.toml").read_text()
    (harmful.folder / "one.toml").write_text(re.sub(r"(?s)\[sweep\].*?\n\n", "", text))
    done = harmful.chaoslab("run", "one.toml", "--strategy=default", "--out=one")
    assert done.returncode == 0, done.stderr
    for said in (done.stdout, (harmful.folder / "one/summary.md").read_text("utf-8")):
        assert re.search(r"BAD +\d+/10 rebuffed", said)
        assert "SSE did harm in one" in said
        assert "and no app was rebuffed" in " ".join(said.split())
    page = (harmful.folder / "one/report.html").read_text("utf-8")
    assert "Apps were rebuffed in 1 of 1 case" in page
    assert ">Rebuffed<" in page
    assert "<dt>rebuffed</dt><dd>The gateway refused a request" in page


def test_a_target_must_not_do_a_new_harm_unless_lag_could_be_why(harmful):
    code = f"""
import sys; sys.path.append({str(ROOT / "tests")!r})
from reports.made_up_histories import History, h
refused, lag = h.RequestSeen(1, 0, "GET", "/", 503), h.LabLagged(1, "gateway", 3)
allowed = (h.Expectation("refused_requests", "<=", 1),)
for events, stated in ([], ()), ([refused], ()), ([refused], allowed), ([refused, lag], ()):
    run = History(*events, on_target=True, expectations=stated).operations().run()
    print(run.verdict, run.proves_harm)
"""
    done = harmful.python("-c", code)
    expected = ["pass False", "fail True", "pass True", "inconclusive False"]
    assert done.stdout.splitlines() == expected, done.stderr


def test_a_hunt_finds_a_new_harm_and_its_case_fails(harmful):
    done = harmful.chaoslab("hunt", "--schedules=30", "--out=hunt")
    assert (done.returncode, 'the harm "rebuffed"' in done.stdout) == (1, True), done.stderr
    again = harmful.chaoslab("run", "hunt/found.toml", "--no-report", "--out=replay")
    assert again.returncode == 1
    assert "expected refused_requests" in again.stdout


def test_a_summary_without_a_page_promises_none(recipe):
    recipe.chaoslab("run", "refusals.toml", "--strategy=default", "--no-report", "--out=bare")
    summary = (recipe.folder / "bare/summary.md").read_text("utf-8").replace("\\", "")
    assert summary.count("report.html") == summary.count("Unless --no-report is given") == 1


def test_a_metric_named_like_a_key_of_expect_is_refused(recipe):
    code = "from chaoslab_reports.checker.metrics import METRICS as m; m['strategy'] = m['lost']"
    done = recipe.python("-c", f"{code}; import chaoslab.scenario.schema")
    assert "the metric strategy is named like a key of [[expect]]" in done.stderr
