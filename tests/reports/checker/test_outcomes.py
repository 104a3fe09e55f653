import math

import pytest

from chaoslab_reports.history import events as h
from reports.made_up_histories import History


def only(history: History):
    (operation,) = history.run().operations
    return operation


@pytest.mark.parametrize(
    ("happened", "outcome"),
    [
        ({}, "shown"),
        ({"state": "failed"}, "shown"),
        ({"shown": 70}, "shown"),
        ({"shown": 70.001}, "missed"),
        ({"shown": None}, "missed"),
        ({"screen": "failed"}, "wrong"),
        ({"state": "failed", "screen": "completed"}, "wrong"),
        ({"screen": "failed", "shown": 200}, "wrong"),
        ({"shown": 9}, "wrong"),
        ({"done": None}, "wrong"),
        ({"jobs": 0}, "wrong"),
        ({"screen": "error"}, "wrong"),
        ({"screen": "error", "shown": 5}, "wrong"),
        ({"screen": "error", "state": "failed"}, "shown"),
        ({"screen": "error", "done": None}, "undecided"),
        ({"jobs": 0, "screen": "error"}, "refused"),
        ({"jobs": 0, "screen": "error", "shown": 200}, "refused"),
        ({"jobs": 0, "shown": None}, "lost"),
        ({"jobs": 0, "shown": None, "tap": 250}, "undecided"),
        ({"done": None, "shown": None}, "undecided"),
        ({"done": 250, "shown": None}, "undecided"),
    ],
    ids=str,
)
def test_the_first_outcome_that_fits(happened, outcome):
    assert only(History().operations(**happened)).outcome == outcome


def test_shown_at_tells_late_from_never():
    late, never = History().operations(shown=100).operations(shown=None).run().operations
    assert (late.outcome, late.shown_at, late.notice_s) == ("missed", 100, 90)
    assert (never.outcome, never.shown_at, never.notice_s) == ("missed", None, math.inf)


@pytest.mark.parametrize(
    ("flags", "device", "outcome"),
    [
        ({"background": True}, 0, "shown"),
        ({"cuts_off": True}, None, "shown"),
        ({}, 0, "missed"),
        ({"cuts_off": True}, 1, "missed"),
    ],
)
def test_patience_stops_only_in_the_background_or_when_cut_off(flags, device, outcome):
    history = History().operations(shown=205).fault("any", 5, 200, device, **flags)
    assert only(history).outcome == outcome


def test_overlapping_excuses_count_once():
    history = History().operations(shown=165)
    history.fault("suspend", 10, 100, background=True).fault("outage", 10, 100, cuts_off=True)
    assert only(history).outcome == "missed"


def test_an_app_that_never_comes_back_is_undecided():
    history = History().operations(shown=None).fault("suspend", 5, 999, background=True)
    assert only(history).outcome == "undecided"


def test_an_outage_stops_the_patience_that_counts_from_the_tap():
    history = History().operations(jobs=0, shown=None).fault("outage", 0, 280, cuts_off=True)
    assert only(history).outcome == "undecided"


def test_notice_leaves_out_the_background_but_not_an_outage():
    assert only(History().operations(shown=103).fault("s", 5, 100, background=True)).notice_s == 3
    assert only(History().operations(shown=103).fault("o", 5, 100, cuts_off=True)).notice_s == 93


def test_a_wrong_result_was_never_noticed():
    assert only(History().operations(screen="failed")).notice_s == math.inf


def test_a_later_contradiction_spoils_a_true_result():
    assert (
        only(History().operations().add(h.EndShown(20, "d0-1", "failed", "j0"))).outcome == "wrong"
    )


@pytest.mark.parametrize(
    ("shown", "screen", "outcome"),
    [(None, None, "lost"), (30, "error", "lost"), (30, "failed", "lost"), (30, None, "wrong")],
)
def test_a_forgotten_job(shown, screen, outcome):
    history = History(h.JobForgotten(20, "j0")).operations(done=None, shown=shown, screen=screen)
    assert only(history).outcome == outcome


def test_a_forgotten_job_does_not_excuse_an_error_for_one_that_went_through():
    history = History().operations(screen="error")
    history.add(h.JobCreated(1, "d0-1", "other"), h.JobForgotten(2, "other"))
    assert only(history).outcome == "wrong"


def test_of_two_jobs_the_one_that_the_device_knew_is_followed():
    history = History().operations(done=100, shown=101)
    operation = only(history.add(h.JobCreated(1, "d0-1", "x"), h.JobEnded(5, "x", "failed")))
    assert (operation.outcome, operation.server_done_at) == ("shown", 100)
    assert operation.jobs_created == 2
    assert operation.went_wrong


def test_a_second_tap_begins_no_operation():
    assert only(History().operations(tap=1).add(h.Tapped(4, 0, "d0-1"))).submitted_at == 1
