"""A polling storm is harm, and a backoff is no storm."""

import pytest

from chaoslab_reports.history import events as h
from chaoslab_reports.history.events import Expectation
from lab_runs import fault, play
from reports.made_up_histories import History


def asking(times, result="502", route="status", history=None, **start):
    history = history or History(**start).operations(done=200, shown=201)
    for at in times:
        history.add(h.RequestSeen(at, 0, "GET", "/"))
        history.add(h.Attempted(at + 0.1, "d0-1", route, at, result, ok=result == "ok"))
    return history


@pytest.mark.parametrize(
    ("history", "storming"),
    [
        (asking(range(20, 40)), 1),
        (asking(range(20, 39)), 0),
        (asking(range(20, 180, 2), "429"), 1),
        (asking(range(20, 180, 3)), 0),
        (asking([20 + n / 50 for n in range(20)], "404"), 1),
        (asking(range(20, 180), "ok"), 0),
        (asking(range(20, 180), "network unreachable"), 0),
        (asking(range(20, 180), route="messages"), 0),
        (asking(range(20, 180, 2), "ok", history=asking(range(21, 180, 2))), 1),
        (asking(range(20, 99, 2), "ok", "poll", asking(range(21, 99, 2), route="poll")), 0),
        (asking(range(20, 40), "connection reset"), 1),
        (asking(range(20, 180), "cut short", "events"), 0),
        (asking(range(20, 50)).add(h.Tapped(5, 0, "d0-1")), 0),
        (asking(range(20, 60)).add(h.Tapped(5, 0, "d0-1")), 1),
        (asking(range(20, 180, 2), "ok", history=asking(range(21, 180, 2), route="events")), 1),
        (asking([n / 2 for n in range(40, 80)], "ok", capacity=1), 1),
        (asking([n / 2 for n in range(40, 80)], "ok", capacity=2), 0),
    ],
    ids=[
        *("20 in a row", "19", "every 2 s", "every 3 s", "a tight loop", "all answered", "offline"),
        *(
            "messages",
            "some get through",
            "long polls with news",
            "resets",
            "streams that are cut",
            "two taps that back off",
            "two taps",
            "answered on another route",
        ),
        *("over capacity", "at capacity"),
    ],
)
def test_what_counts_as_a_storm(history, storming):
    run = history.run()
    assert (run.metrics["storming"], run.operations[0].harms) == (
        storming,
        ("storming",) * storming,
    )


@pytest.mark.parametrize(
    ("stated", "verdict"),
    [
        (None, "fail"),
        (("shown", "==", "all"), "fail"),
        (("storm_rate", "<", 30), "fail"),
        (("storm_rate", "<", 90), "pass"),
        (("storming", "<=", 1), "pass"),
    ],
)
def test_a_storm_fails_a_target_unless_the_scenario_allows_it(stated, verdict):
    expectations = (Expectation(*stated),) if stated else ()
    history = asking(range(20, 45), on_target=True, expectations=expectations)
    assert history.fault("outage", 20, 190, cuts_off=True).run().verdict == verdict


@pytest.mark.parametrize(
    ("strategy", "storming"), [("naive-poll", 20), ("poll", 0), ("default", 0)]
)
def test_only_an_app_that_does_not_back_off_storms(strategy, storming):
    text = 'duration = "2m"\ndevices.count = 20\njob.duration = "30s"\n' + fault(
        "outage", "12s", "45s"
    )
    assert play(text, strategy)["storming"] == storming
