"""The measures of jobs' steps, tried on ledgers that are wrong on purpose."""

import math

import pytest

from chaoslab_reports.analysis.baseline import compare
from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.estimates import estimate
from chaoslab_reports.history import events as h
from chaoslab_reports.history.events import Expectation
from chaoslab_reports.render.sentences.baseline import (
    pair_lines,
    regression_lines,
)
from reports.made_up_histories import History

METRICS = ("steps_repeated", "compensations_missed", "takeover_s")


def ledger(names, state="completed", **start):
    """A name that ends in "?" is an attempt with no effect."""
    history = History(**{"steps": 3, **start}).operations(state=state)
    for at, name in enumerate(names.split(), 1):
        history.step(name.rstrip("?"), at, effect=not name.endswith("?"))
    return history


def killed(*expectations, done=100, **start):
    """The worker dies at 10 s, in the first job's only step."""
    history = History(steps=1, expectations=expectations, **start)
    history.operations(done=done, shown=done and done + 1)
    return history.step("work", 9, ends=False).crash(10)


def takeover(history):
    return history.run().metrics["takeover_s"]


@pytest.mark.parametrize(
    ("names", "state", "repeated", "missed"),
    [
        ("reserve charge ship", "completed", 0, 0),
        ("reserve charge? charge? charge ship", "completed", 0, 0),
        ("reserve charge charge charge ship", "completed", 2, 0),
        ("reserve charge ship? recall refund release", "failed", 0, 0),
        ("reserve charge charge ship? refund refund release", "failed", 2, 0),
        ("", "failed", 0, 0),
        ("reserve charge ship?", "failed", 0, 2),
        ("reserve charge ship? refund? release", "failed", 0, 1),
        ("reserve charge refund charge release", "failed", 1, 1),
        ("reserve refund charge release", "failed", 0, 1),
        ("reserve charge refund ship", "completed", 0, 1),
        ("reserve charge refund charge ship", "completed", 1, 0),
    ],
)
def test_only_a_missed_compensation_goes_wrong(names, state, repeated, missed):
    run = ledger(names, state).run()
    assert [run.metrics[name] for name in METRICS] == [repeated, missed, None]
    assert (run.metrics["shown"], run.metrics["duplicate_jobs"]) == (1, 0)
    assert ResultMatrix([run]).results[0].standing == ("went wrong" if missed else "held up")


def test_a_metric_has_no_value_where_it_does_not_apply():
    assert [History().operations().run().metrics[name] for name in METRICS] == [None] * 3
    run = ledger("work", "failed", steps=1).run()
    assert [run.metrics[name] for name in METRICS] == [0, None, None]
    assert not run.operations[0].went_wrong


@pytest.mark.parametrize(("done", "missed"), [(None, 1), (10, 0)])
def test_a_job_that_was_forgotten_unfinished_owes_its_compensations(done, missed):
    history = History(h.JobForgotten(20, "j0"), steps=3).operations(done=done, shown=done)
    assert history.step("reserve", 1).run().metrics["compensations_missed"] == missed


def test_a_duplicate_job_repeats_no_step():
    history = History(steps=1).operations(jobs=2).step("work", 1).step("work", 2, job="j0-1")
    assert history.run().metrics["steps_repeated"] == 0


def test_each_kind_of_device_has_its_own_figures():
    history = killed(devices=("web", "mobile")).step("work", 14).operations()
    kinds = history.step("work", 1, job="j1").run().metrics_by_kind
    assert [kinds["web"][name] for name in METRICS] == [1, None, 4]
    assert [kinds["mobile"][name] for name in METRICS] == [0, None, None]


def test_takeover_lasts_until_the_last_attempt_is_taken_up_or_its_job_ends():
    history = killed().step("work", 14).operations(done=40, shown=41, state="failed")
    assert takeover(history) == 4
    assert takeover(history.step("work", 8, job="j1", ends=False)) == 30
    assert takeover(killed(done=None)) == math.inf


def test_each_of_two_kills_is_timed_from_its_own_beginning():
    history = killed().step("work", 15, ends=False).crash(20).step("work", 27).run()
    assert (history.metrics["takeover_s"], history.verdict) == (7, "none")


def test_an_attempt_still_waiting_at_a_second_kill_belongs_to_the_first():
    run = killed().crash(20).step("work", 27).run()
    assert run.metrics["takeover_s"] == 17
    assert run.reasons == ["the fault 'worker-crash at 20 s' cut no step short"]


def test_attempts_noted_just_inside_the_fault_go_to_the_right_worker():
    history = History(steps=3).operations(done=100, shown=101).crash(10)
    history.step("reserve", 9.501).step("charge", 10.002, ends=False)
    assert takeover(history.step("charge", 11.75, ends=False)) == 1.75
    assert takeover(history.crash(20).step("charge", 25)) == 5


def test_a_crash_that_cut_no_step_short_is_inconclusive():
    def between_steps():
        return History(steps=3).operations().step("reserve", 1).step("charge", 6)

    run = between_steps().crash(3).run()
    assert (run.verdict, run.metrics["takeover_s"]) == ("inconclusive", None)
    assert run.reasons == ["the fault 'worker-crash at 3 s' cut no step short"]
    assert between_steps().fault("restart", 3, 5, kills_worker=True).run().verdict == "none"


def test_an_attempt_that_outlived_its_job_is_not_waited_for():
    assert takeover(killed(done=9.5)) is None


@pytest.mark.parametrize(("limit", "verdict"), [(60, "fail"), (600, "inconclusive")])
def test_a_takeover_still_awaited_took_at_least_the_rest_of_the_run(limit, verdict):
    history = killed(Expectation("takeover_s", "<", limit), done=None)
    assert history.run().verdict == verdict
    assert history.add(h.JobForgotten(12, "j0")).run().verdict == "fail"


@pytest.mark.parametrize("metric", METRICS[:2])
def test_an_unfinished_job_or_an_empty_ledger_never_passes(metric):
    expectations = (Expectation(metric, "==", 0),)
    assert ledger("", expectations=expectations).run().verdict == "inconclusive"
    history = ledger("reserve charge ship", expectations=expectations)
    settled = history.run()
    run = history.add(h.JobCreated(5, "d0-1", "duplicate")).run()
    assert (settled.verdict, run.verdict, run.metrics["undecided"]) == ("pass", "inconclusive", 0)
    assert "jobs that had not ended could still change that" in run.reasons[0]
    assert estimate(metric, [run]).high == 1 > estimate(metric, [settled]).high


def test_a_run_that_expects_a_missed_compensation_is_a_control():
    expectations = (Expectation("compensations_missed", ">", 0),)
    cell = ResultMatrix([ledger("reserve", "failed", expectations=expectations).run()]).results[0]
    assert (cell.verdict, cell.runs[0].checks[0].needs_harm) == ("pass", True)


def test_a_baseline_sets_a_standard_only_for_what_it_could_count():
    def run(steps, *names):
        history = History(steps=steps).operations(20, state="failed")
        for job in range(20):
            for at, name in enumerate(names, 1):
                history.step(name, at, job=f"j{job}")
        return history.run()

    worse = run(3, "reserve", "reserve")
    (pair,) = compare([worse], [run(3, "reserve", "release")], "old").pairs
    assert [line.split(":")[0] for line in regression_lines(pair)] == [
        "repeated steps",
        "missed compensations",
    ]
    (pair,) = compare([worse], [run(0)], "old").pairs
    assert pair_lines(pair) == ["set up differently from the baseline: steps"]
