import gzip

import pytest

from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as h
from reports.made_up_histories import REMEDY, History

EVENTS = History(expectations=REMEDY).operations(progress_delay=1).fault("outage", 1, 2).events()


def test_a_stored_history_reads_back_the_same():
    assert h.decode(h.encode(EVENTS)) == EVENTS


@pytest.mark.parametrize(
    "stored",
    [b"", b"plain", h.encode(EVENTS)[:-20], gzip.compress(b'{"format": 1, "type": "Odd"}')],
    ids=["empty", "not gzip", "cut short", "unknown event"],
)
def test_a_damaged_history_is_refused(stored):
    with pytest.raises(h.HistoryError, match="damaged"):
        h.decode(stored)


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(h.HistoryError, match="upgrade"):
        h.decode(h.encode(History(format=h.FORMAT + 1).events()))


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([], "RunStarted"),
        (EVENTS[1:], "RunStarted"),
        (EVENTS[:-1], "cut short"),
        (History(h.JobEnded(1, "ghost", "failed")).events(), "ghost"),
        (History(h.Tapped(1, 7, "d7-1")).events(), "device"),
    ],
)
def test_a_history_that_makes_no_sense_is_not_judged(events, message):
    with pytest.raises(h.HistoryError, match=message):
        assess(events)
