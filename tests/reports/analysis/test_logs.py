"""Tracebacks in what a user's code printed, and the lines that `explain` picks."""

import json
import traceback

import pytest

from chaoslab_reports.analysis.logs import MOST_LINES, LogLine
from chaoslab_reports.analysis.timeline import timeline_of
from chaoslab_reports.checker.tracebacks import exceptions_in, pieces_of
from chaoslab_reports.history import events as h
from lab_runs import play


def plain():
    json.loads("{")


def chained():
    try:
        plain()
    except ValueError as error:
        raise KeyError("second") from error


def grouped():
    try:
        plain()
    except ValueError as error:
        member = error
    raise ExceptionGroup("in a task group", [member])


def printed_by(function):
    try:
        function()
    except Exception:
        return traceback.format_exc()


@pytest.mark.parametrize(
    ("function", "error", "within"),
    [
        (plain, "json.decoder.JSONDecodeError", "plain"),
        (chained, "KeyError", "chained"),
        (grouped, "json.decoder.JSONDecodeError", "plain"),
    ],
)
def test_a_traceback_is_one_piece_placed_in_the_users_own_code(function, error, within):
    text = f"before\nERROR: it broke\n{printed_by(function)}after"
    before, found, after = pieces_of(h.Logged(2.0, text))
    assert (before, found.lines[0], after) == ("before", "ERROR: it broke", "after")
    assert (found.kind[0], found.place.split(", ")[::2]) == (
        error,
        ["test_logs.py", f"in {within}"],
    )
    assert "  (2 frames in libraries)" in found.lines


def test_exceptions_are_counted_by_kind_even_inside_json():
    texts = [printed_by(plain), json.dumps({"exc": printed_by(plain)}), printed_by(chained)]
    found = exceptions_in(h.Logged(at, text) for at, text in enumerate(texts))
    assert [(each.at, each.times) for each in found] == [(0, 2), (2, 1)]


def test_a_header_with_no_frames_is_just_a_line():
    lines = ["Traceback (most recent call last):", "was all that it said"]
    assert list(pieces_of(h.Logged(0.0, "\n".join(lines)))) == lines


def test_an_operation_gets_its_own_lines_and_a_bounded_share_of_the_rest():
    played = play('duration = "1m"\n[devices]\ncount = 2\n[job]\nduration = "10s"')
    jobs = {each.operation: each.job for each in played.of(h.JobCreated)}
    start, *events, end = played.events
    logged = [
        *(h.Logged(number / 100, f"tick {number}") for number in range(1, 6000)),
        h.Logged(55.0, f"purged {jobs['d0-1']}"),
        h.Logged(10.0, f"slow: {jobs['d1-1']}"),
        h.Logged(10.0, "another client's", device=1),
        h.Logged(9.0, printed_by(plain), device=0),
    ]
    history = [start, *sorted([*events, *logged], key=lambda each: each.at), end]
    timeline = timeline_of(history, "d0-1")
    lines = [each.event.text for each in timeline.entries if isinstance(each.event, LogLine)]
    assert len(lines) == MOST_LINES
    assert [each for each in lines if not each.startswith("tick")] == [f"purged {jobs['d0-1']}"]
    assert [each.at for each in timeline.entries if each.bad] == [9.0]
    assert timeline.unshown_output > 1000
