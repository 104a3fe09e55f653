import time
from email.utils import formatdate

import pytest

from chaoslab_clients.http.messages import Request, Response, is_event_stream, retry_after

NOON = "Sun, 06 Nov 1994 12:00:00 GMT"


def answer(headers):
    return Response(Request("GET", "http://host", "/"), 429, headers)


@pytest.mark.parametrize(
    ("said", "seconds"),
    [
        ("30", 30),
        ("0.5", 0.5),
        ("9" * 5000, 1e8),
        ("Sun, 06 Nov 1994 12:00:30 GMT", 30),
        ("Sunday, 06-Nov-94 12:00:30 GMT", 30),
        ("Sun Nov  6 12:00:30 1994", 30),
        ("Sun, 06 Nov 1994 11:00:00 GMT", 0),
        ("Sun, 66 Nov 1994 12:00:30 GMT", 0),
        *[(unreadable, 0) for unreadable in ("", "soon", "-5", "nan", "inf", "²")],
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after_is_seconds_or_a_date_on_the_servers_clock(said, seconds):
    assert retry_after(answer({"retry-after": said, "date": NOON})) == seconds


def test_without_the_servers_date_the_wall_clock_stands_in():
    in_an_hour = formatdate(time.time() + 3600, usegmt=True)
    assert retry_after(answer({"retry-after": in_an_hour})) == pytest.approx(3600, abs=60)
    assert retry_after(answer({})) == 0


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("text/event-stream", True),
        ("Text/Event-Stream ; charset=UTF-8", True),
        ("text/event-streams", False),
        ("text/html", False),
    ],
)
def test_a_media_type_has_no_case_and_no_parameters(kind, expected):
    assert is_event_stream(answer({"content-type": kind})) is expected
