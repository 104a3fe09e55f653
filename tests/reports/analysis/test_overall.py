"""Proven harm is never hidden, and every output opens with the verdict of the exit status."""

import json
import re
from xml.etree import ElementTree

import pytest

from chaoslab_reports.analysis.baseline import compare
from chaoslab_reports.analysis.overall_verdict import overall
from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.history import events as h
from chaoslab_reports.history.events import Expectation
from chaoslab_reports.render.document import Figure
from chaoslab_reports.render.outputs import report_of
from lab_runs import fault, play
from reports.made_up_histories import CONTROL, REMEDY, History
from reports.rendered import printed

LAG = h.LabLagged(4, "gateway", 2.5)
TIMED_OUT = h.Attempted(10, "d0-1", "submit", 0, "timed out", False)
DUPLICATES = (Expectation("duplicate_jobs", ">", 0),)


def idle(history):
    return history.fault("nat-drop", 200)


@pytest.mark.parametrize(
    ("history", "verdict", "standing"),
    [
        (idle(History(expectations=REMEDY).operations(jobs=2)), "fail", "went wrong"),
        (idle(History(expectations=REMEDY).operations()), "inconclusive", "unclear"),
        (idle(History(expectations=DUPLICATES).operations(jobs=2)), "pass", "went wrong"),
        (idle(History(expectations=DUPLICATES).operations()), "inconclusive", "unclear"),
        (idle(History().operations(jobs=2)), "none", "went wrong"),
        (
            idle(History(expectations=REMEDY[:1]).operations(jobs=2)),
            "inconclusive",
            "went wrong",
        ),
        (History(LAG, expectations=REMEDY).operations(jobs=2), "fail", "went wrong"),
        (
            History(LAG, TIMED_OUT, expectations=REMEDY).operations(jobs=2),
            "inconclusive",
            "unclear",
        ),
        (History(LAG, expectations=CONTROL).operations(shown=None), "inconclusive", "unclear"),
        (
            History(h.Doubted(9, "unseen", "nothing"), expectations=REMEDY).operations(shown=None),
            "fail",
            "went wrong",
        ),
    ],
)
def test_a_doubt_cancels_only_what_it_could_have_caused(history, verdict, standing):
    run = history.run()
    assert (run.verdict, StrategyResult("s", "a", [run]).standing) == (verdict, standing)


def test_an_expectation_that_names_no_strategy_holds_for_whatever_runs():
    text = 'duration = "2m"\ndevices.count = 2\n[[expect]]\nshown = "all"\n'
    assert play(text + fault("nat-drop", "2s"), "as-advised").run.verdict == "fail"


@pytest.mark.parametrize(("on_target", "duplicates"), [(False, 0), (True, 1)])
def test_a_job_that_a_target_forgot_may_still_have_run(on_target, duplicates):
    gone = (h.JobCreated(1, "d0-1", "gone"), h.JobForgotten(5, "gone"))
    run = History(*gone, on_target=on_target).operations().run()
    assert run.metrics["duplicate_jobs"] == duplicates


def test_a_polled_end_that_is_dated_too_loosely_to_judge_patience_is_no_pass():
    def run(running_at):
        history = History(on_target=True).operations(done=None, shown=100)
        return history.add(h.JobEnded(99, "j0", "completed", running_at)).run()

    assert (run(98).verdict, run(20).verdict) == ("pass", "inconclusive")


def sound(count=20, **start):
    return History(expectations=REMEDY, **start).operations(count).run()


SLOW = History(expectations=REMEDY).operations(20, shown=40).run()
HARMED = History(expectations=REMEDY).operations(jobs=2).run()
# By name: the runs, the baseline's, how many did not finish, and the verdict.
COMMANDS = {
    "met": ([sound()], None, 0, "pass"),
    "nothing expected": ([History().operations(jobs=2).run()], None, 0, "none"),
    "violated": ([HARMED], None, 0, "fail"),
    "violated and interrupted": ([HARMED], None, 1, "fail"),
    "interrupted": ([sound()], None, 1, "inconclusive"),
    "worse than the baseline": ([SLOW], [sound()], 0, "fail"),
    "nothing to compare": ([sound()], [sound(strategy="other")], 0, "inconclusive"),
}
LABELS = {"pass": "PASS", "none": "NO VERDICT", "fail": "FAIL", "inconclusive": "INCONCLUSIVE"}


def outputs(runs, comparison=None, unfinished=0):
    about = {"unfinished": unfinished, "comparison": comparison}
    harmed = History().operations(jobs=2).events()
    files = report_of(runs, lambda run: harmed, **about).files()
    found = {name: content.decode() for name, content in files}
    page = found["report.html"].partition("<main>")[2]
    return found | {"terminal": printed(runs, 1000, **about), "page": re.sub(r"<[^>]*>", "", page)}


@pytest.fixture
def no_charts(monkeypatch):
    monkeypatch.setattr(Figure, "chart", None)


@pytest.mark.usefixtures("no_charts")
@pytest.mark.parametrize("name", COMMANDS)
def test_every_output_opens_with_the_verdict_of_the_exit_status(name):
    runs, baseline, unfinished, verdict = COMMANDS[name]
    comparison = baseline and compare(runs, baseline, "before")
    status = {"fail": 1, "inconclusive": 3}.get(verdict, 0)
    assert overall(runs, comparison, unfinished).exit_status == status
    found, label = outputs(runs, comparison, unfinished), LABELS[verdict]
    for output in ("terminal", "summary.md", "page"):
        assert found[output].lstrip("# \n").startswith(f"{label}:")
    opening = list(json.loads(found["results.json"]).items())[:2]
    assert opening == [("verdict", verdict), ("exit_status", status)]
    junit = ElementTree.fromstring(found["junit.xml"])
    assert junit.get("name").startswith(f"chaoslab {label}:")
    failures, errors = (int(junit.get(each)) for each in ("failures", "errors"))
    assert (1 if failures else 3 if errors else 0) == status
    assert status == 0 or "met its expectations" not in found["terminal"].splitlines()[0]


@pytest.mark.usefixtures("no_charts")
def test_every_output_says_that_executions_were_not_observed():
    found = outputs([sound(1, on_target=True)])
    for output in ("terminal", "summary.md", "page", "results.json", "junit.xml"):
        assert "executions were not observed" in found[output][:500]
    counted = History(h.ExecutionsCounted(300, "d0-1", 1), on_target=True).operations().run()
    assert (counted.verdict, counted.limitations) == ("pass", [])
