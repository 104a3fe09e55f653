import pytest

from chaoslab_reports.analysis.timeline import timeline_of
from chaoslab_reports.history import events as h
from chaoslab_reports.render.sentences.timeline import describe, explanation
from reports.made_up_histories import History


def told(history: History, operation: str = "d0-1") -> list[str]:
    found = timeline_of(history.events(), operation)
    return [" ".join(describe(found, entry)) for entry in found.entries]


def test_a_story_is_in_time_order_and_about_one_operation():
    history = History().operations(2, shown=None).fault("nat-drop", 5, device=0)
    history.fault("kill", 6, device=1).add(h.Tapped(4, 0, "d0-1"))
    history.add(h.Attempted(300, "d0-1", "events", 1, "still waiting", True))
    assert told(history) == [
        "person taps",
        "gateway sees POST /jobs",
        "server makes job j0",
        "device learns of job j0",
        "person taps again",
        "fault nat-drop strikes (enacted by the link)",
        "server job j0 ends: completed",
        "device event stream: still waiting (after 299 s)",
    ]


def test_like_attempts_fold_but_not_across_a_turning_point():
    history = History().operations(done=150.5, shown=None)
    for at in range(1, 251):
        history.add(h.RequestSeen(at, 0, "GET", f"/jobs/j0?after={at}", 502))
        history.add(h.Attempted(at + 0.1, "d0-1", "status", at, "502", False))
    entries = timeline_of(history.events(), "d0-1").entries[4:]
    assert [(type(e.event), len(e.spans), e.bad) for e in entries[:3]] == [
        *((h.RequestSeen, 150, True), (h.Attempted, 150, True), (h.JobEnded, 1, False))
    ]
    assert told(history)[4:] == [
        "gateway sees GET /jobs/j0 and answers 502 itself (150 times, until 150.0 s)",
        "device status request: 502 (150 times, until 150.1 s)",
        "server job j0 ends: completed",
        "gateway sees GET /jobs/j0 and answers 502 itself (100 times, until 250.0 s)",
        "device status request: 502 (100 times, until 250.1 s)",
    ]


def test_a_devices_other_operations_and_later_faults_stay_out():
    history = History().operations().fault("outage", 100, 110)
    history.add(h.Tapped(5, 0, "d0-2"), h.JobCreated(5, "d0-2", "j0x"))
    history.add(h.Attempted(1, "d0-1", "submit", 0, "202", True))
    history.add(h.RequestSeen(5, 0, "POST", "/jobs"), h.RequestSeen(0.5, 0, "GET", "/jobs/j0x"))
    history.add(h.RequestSeen(7, 0, "GET", "/jobs/j0"))
    assert [step for step in told(history) if step.startswith(("gateway", "fault"))] == [
        "gateway sees POST /jobs",
        "gateway sees GET /jobs/j0",
    ]


@pytest.mark.parametrize(
    ("happened", "ending"),
    [
        ({}, 'shown. The screen showed "completed" at 11.0 s, and job j0 completed at 10.0 s.'),
        ({"screen": "error"}, "wrong. The screen showed an error at 11.0 s, but job j0 completed"),
        ({"shown": 99}, "ran out with no result. It came late, at 99.0 s."),
        ({"shown": None}, "Still none when the run ended at 300.0 s."),
        ({"jobs": 0, "screen": "error"}, "refused. No job was made"),
        ({"jobs": 0, "shown": None}, "lost. No job was made, and 60 s of patience ran out"),
        ({"done": None, "shown": None}, "undecided. When the run ended at 300.0 s, job j0 had not"),
        ({"done": 290, "shown": None}, "undecided. The job ended at 290.0 s, but the run ended"),
        ({"jobs": 2}, "shown, with 1 duplicate job."),
    ],
)
def test_a_story_ends_with_its_outcome_and_why(happened, ending):
    history = History().operations(**happened)
    text = explanation(history.run(), timeline_of(history.events(), "d0-1"))
    assert ending in " ".join(text.split())


def test_an_unknown_operation_is_refused():
    with pytest.raises(h.HistoryError, match="d9-9"):
        timeline_of(History().operations().events(), "d9-9")
