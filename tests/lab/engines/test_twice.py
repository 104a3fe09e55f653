"""Which runs are played twice, and what is kept when the two plays differ."""

from unittest import mock

import pytest

from chaoslab.engines.sim import twice
from chaoslab.plan.selection import select_runs
from chaoslab.plan.spec import RunSpec
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as h
from chaoslab_reports.history.stored import decode, encode
from lab_runs import fault, one_device

EXPECT = "[[expect]]\nduplicate_jobs = 0\n" + fault("lost-response", "0s", "1s")


def kept_of(first, second):
    def run_all(specs, keep, show_progress, second_plays):
        for index in reversed(range(len(specs))):
            keep(index, encode(second if index in second_plays else first), 1.0)

    kept, specs = {}, select_runs(["calm"], ["default"], engine="sim", seeds=[1], devices=1)
    with (
        mock.patch.object(twice, "run_all", run_all),
        mock.patch.object(RunSpec, "runs_users_code", True),
    ):
        twice.run_all_and_compare(specs, lambda index, own, _: kept.update({index: own}), print)
    return decode(kept[0])


@pytest.mark.parametrize("order", [1, -1])
def test_if_one_play_fails_the_run_fails(order):
    plays = [one_device(EXPECT, own=f"idempotency_key = {on}") for on in ("true", "false")]
    assert [each.run.verdict for each in plays] == ["pass", "fail"]
    run = assess(kept_of(*[each.events for each in plays][::order]))
    assert (run.verdict, run.diverged.other_verdict) == ("fail", "pass")
    assert 0 < run.diverged.at <= plays[1].times(h.JobCreated)[1]


def test_log_lines_that_differ_are_no_alarm():
    start, *rest = one_device().events
    first, second = ([start, h.Logged(0.0, f"took {ms} ms"), *rest] for ms in (3, 4))
    assert kept_of(first, second) == first


def test_the_sample_has_every_transport_and_fault_and_no_second_seed():
    specs = select_runs([], [], engine="sim", seeds=range(5), devices=None)
    sample = [specs[index] for index in twice.sample_of(specs, range(len(specs)))]

    def reached(runs):
        transports = {each.name for run in runs for each in run.strategy.transports}
        return transports | {each.kind for run in runs for each in run.scenario.faults}

    assert reached(sample) == reached(specs)
    assert len(sample) < len(reached(specs))
    assert {run.seed for run in sample} == {0}
