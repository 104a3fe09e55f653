"""The reports may not import the clients or the lab, so what they copy is held to the originals."""

from typing import get_args

import pytest

from chaoslab.faults.record import fault_types
from chaoslab.scenario.backoff import changed_backoff
from chaoslab.scenario.schema import SCHEMA, STRATEGY
from chaoslab_clients.api import Route
from chaoslab_clients.backoff import BACKOFFS, FIXED
from chaoslab_clients.requester import Failure
from chaoslab_clients.stacks import STACKS
from chaoslab_clients.strategy import Strategy
from chaoslab_reports.analysis import remedies
from chaoslab_reports.analysis.diagnosis import STREAM_ROUTES, is_turned_away
from chaoslab_reports.analysis.timeline import timeline_of
from chaoslab_reports.history.events import Attempted
from lab_runs import fault, one_device


def test_the_statuses_that_no_retry_mends():
    for status in range(400, 600):
        attempt = Attempted(1, "d0-1", "submit", 0, str(status), ok=False)
        assert is_turned_away(attempt) == Failure("", status).final, status


def test_the_routes_that_follow_a_job():
    assert {*STREAM_ROUTES, "submit", "status"} == {*get_args(Route)}


def test_the_default_timers():
    usual = Strategy()
    assert usual.backoff.first == remedies.FIRST_BACKOFF_S
    assert usual.backoff.cap == remedies.LONGEST_BACKOFF_S
    # A history has only the name of one of these, so none may be slower than the default.
    assert all(
        b.first <= usual.backoff.first and b.cap <= usual.backoff.cap for b in BACKOFFS.values()
    )
    assert usual.short_timeout == usual.submit_timeout == remedies.TIMEOUT_S
    assert Strategy(transport="sync").submit_timeout == remedies.HELD_TIMEOUT_S
    pings = [stack.silence_ping for stack in STACKS.values() if stack.silence_ping]
    assert max(ping.within for ping in pings) == remedies.BROWSER_PING_S


def test_a_safeguard_is_switched_on_to_its_default():
    read = SCHEMA.read(STRATEGY, remedies.SWITCHED_ON, "")
    read["backoff"] = changed_backoff(FIXED, read["backoff"])
    # These two are off by default.
    assert Strategy(**read) == Strategy(ping=remedies.PING_S, fallback="long-poll")
    assert (read["watchdog"], read["lookup_after"]) == (
        remedies.WATCHDOG_S,
        remedies.LOOKUP_AFTER_S,
    )


@pytest.mark.parametrize("kind", [name for name, each in fault_types().items() if each.stops_app])
def test_the_faults_that_end_an_app(kind):
    played = one_device(fault(kind, "5s", "5s"), own="persist = false")
    causes = [cause.kind for cause in timeline_of(played.events, "d0-1").diagnosis.causes]
    forgot = played.run.operations[0].never_shown
    assert ("nothing-saved" in causes) == forgot
