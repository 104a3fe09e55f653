"""A regression is a change for the worse that is neither slight nor chance."""

import pytest

from chaoslab_reports.analysis.baseline import compare
from chaoslab_reports.history import events as h
from chaoslab_reports.render.sentences.baseline import (
    regression_lines,
    remark_lines,
)
from reports.made_up_histories import History


def run(sound=40, other=0, start=None, **how):
    return History(**(start or {})).operations(sound).operations(other, **how).run()


def pair(before, after):
    return compare([after], [before], "old").pairs[0]


def asking(times, **how):
    history = History().operations(40, **how).fault("outage", 0.001, 10, cuts_off=True)
    extra = (h.RequestSeen(5, device, "GET", "/") for device in range(40) for _ in range(times))
    return history.add(*extra).run()


CHANGES = {
    "results not shown": (run(), run(25, 15, shown=None)),
    "wrong results": (run(0, 40, shown=None), run(0, 40, screen="failed")),
    "duplicate jobs": (run(), run(25, 15, jobs=2)),
    "time to notice, p50": (run(), run(0, 40, shown=14)),
    "time to notice, p90": (run(400), run(350, 50, shown=40)),
    "progress seen": (run(0, 40, progress_delay=1), run(0, 40, progress_delay=3)),
    "requests per operation": (asking(1), asking(4)),
    "storm rate": (asking(1), asking(4)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_worse_fails_while_better_and_the_same_pass(name):
    good, bad = CHANGES[name]
    assert name in [line.split(":")[0] for line in regression_lines(pair(good, bad))]
    assert pair(good, bad).replay == f"{bad.replay} --baseline old"
    assert {pair(bad, good).standing, pair(bad, bad).standing} == {"no worse"}


@pytest.mark.parametrize(("devices", "harmed"), [(10, 8), (20, 9), (100, 10), (500, 10)])
def test_the_least_harm_that_counts_is_as_the_manual_says(devices, harmed):
    assert pair(run(devices), run(devices - harmed, harmed, jobs=2)).standing == "worse"
    fewer = pair(run(devices), run(devices - harmed + 1, harmed - 1, jobs=2))
    assert fewer.standing == "no worse"
    assert "noise: duplicate jobs" in remark_lines(fewer)[0]


def test_five_devices_are_not_passed_as_compared():
    assert pair(run(5), run(0, 5, jobs=2)).standing == "too small to tell"


def test_more_comparisons_each_need_more_evidence():
    others = [run(start={"scenario": f"other {number}"}) for number in range(20)]
    assert not compare([run(91, 9, jobs=2), *others], [run(100), *others], "old").having("worse")


def test_steady_jitter_does_not_lend_weight_to_an_outlier():
    jittery = History().operations(490, shown=11.4).operations(6, shown=30).run()
    assert pair(run(496), jittery).standing == "no worse"


def test_many_operations_on_one_unlucky_device_count_once():
    history = History().operations(40)
    for name in map(str, range(50)):
        history.add(h.Tapped(1, 0, name))
    assert pair(run(), history.run()).standing == "no worse"


def test_curing_a_hang_may_cost_requests():
    assert pair(asking(0, shown=None), asking(9)).standing == "no worse"


def test_another_mix_of_devices_is_no_regression():
    def seeds(*kinds):
        made = [History(devices=kinds, seed=seed).operations(1, shown=None) for seed in range(40)]
        return [history.operations(len(kinds) - 1).run() for history in made]

    assert compare(seeds("web"), seeds("web", "mobile"), "old").having("no worse")


def test_devices_with_no_like_in_the_baseline_are_not_taken_for_a_small_sample():
    before = run(start={"devices": ("web",) * 40})
    found = pair(before, run(0, 30, start={"devices": ("mobile",) * 30}, shown=None))
    assert found.standing == "not compared"
    assert "30 of 30 devices" in remark_lines(found)[0]


@pytest.mark.parametrize(
    ("start", "reason"),
    [
        ({"scenario": "other"}, "no finished run"),
        ({"engine": "live"}, "on live, not on sim"),
        ({"on_target": True}, "a target"),
        ({"backend": "bullmq"}, "on bullmq, not pool"),
        ({"faults": ("one that never came",)}, "inconclusive: seed 1 of the baseline"),
        ({"capacity": 5}, "capacity"),
        ({"seed": 2, "draws_shared_fault": True}, "the baseline has seed 2"),
    ],
)
def test_what_cannot_be_compared_is_named(start, reason):
    found = pair(run(start=start), run(0, 30, shown=None))
    assert found.standing == "not compared"
    assert reason in remark_lines(found)[0]
