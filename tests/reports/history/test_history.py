import gzip
from typing import get_args

import pytest

from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as h
from chaoslab_reports.history.stored import decode, encode
from reports.made_up_histories import REMEDY, History

EVENTS = History(expectations=REMEDY).operations(progress_delay=1).fault("outage", 1, 2).events()


def test_a_stored_history_reads_back_the_same():
    assert decode(encode(EVENTS)) == EVENTS


@pytest.mark.parametrize(
    "stored",
    [b"", b"plain", encode(EVENTS)[:-20], gzip.compress(b'{"format": 1, "type": "Odd"}')],
    ids=["empty", "not gzip", "cut short", "unknown event"],
)
def test_a_damaged_history_is_refused(stored):
    with pytest.raises(h.HistoryError, match="damaged"):
        decode(stored)


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(h.HistoryError, match="upgrade"):
        decode(encode(History(format=h.FORMAT + 1).events()))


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


STORED_TAGS = """
RunStarted RunEnded Tapped Attempted Accepted ProgressShown EndShown Traffic ConnectionOpened
ConnectionClosed RequestSeen SubmitForwarded SubmitAbandoned SubmitAnswered RateLimited MessageSent
MessageStored WebhookDelivered JobCreated JobProgressed JobEnded JobStuck ControlEnded
JobUnconfirmed JobForgotten StepBegan StepEnded FaultBegan FaultEnded Exposed AnswerDiscarded
LabLagged ExecutionsCounted Doubted RequestSent SubmitRead SubmitUndelivered AnswerBegan EndFetched
NewsUnread JobUnended Disrupted SentOnDeadConnection ReaderStopped
Logged Diverged StackUsed ClientCrashed
TimersPutOff
"""


def test_every_event_keeps_the_tag_that_users_have_stored():
    """To rename a class, give it its old name as `tag`."""
    tags = [event.__struct_config__.tag for event in get_args(h.AnyEvent)]
    assert sorted(tags) == sorted(STORED_TAGS.split())


def test_only_a_2xx_accepts_a_webhook():
    results = ("200", "204", "302", "timed out", "2 resets")
    assert [r for r in results if h.WebhookDelivered(0, "j", "failed", r).accepted] == [
        "200",
        "204",
    ]
