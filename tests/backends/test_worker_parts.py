"""A worker's own rules, with no back end behind it."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from chaoslab_server.backends.attempts import Attempts, Tally
from chaoslab_server.backends.caller import Cursor, Page
from chaoslab_server.backends.relay import Relay
from chaoslab_server.jobs.ledger import no_ledger
from chaoslab_server.jobs.recipe import Recipe, Step


@pytest.mark.parametrize(
    ("last", "number"),
    [(Tally(2, 99), 2), (Tally(2, 101), 3), (Tally(2), 3)],
    ids=["the server restarted", "the worker died", "it failed"],
)
def test_only_a_restart_of_the_server_uses_no_attempt_up(last, number):
    assert Attempts(None, no_ledger, server_started=100).number_after(last) == number


@pytest.mark.parametrize(("poison", "cause"), [(None, None), ("hang", "timeout")])
def test_a_busy_worker_does_not_use_up_an_attempts_time(poison, cause):
    async def report_progress(job, progress):
        asyncio.get_running_loop().call_soon(time.sleep, 0.1)  # other jobs' turns

    attempts = Attempts(SimpleNamespace(report_progress=report_progress), no_ledger, 0)
    step = Step("job", "work", 0, attempts=1, timeout=0.3, progress_events=4, poison=poison)
    assert asyncio.run(attempts.make(step, 1)) == cause


def test_the_relay_names_its_last_job_and_follows_the_server_back():
    pages = [Page([Recipe("old", [], [])], 7), Page([], 0), Page([Recipe("new", [], [])], 1)]
    asked = []

    async def outbox(cursor):
        asked.append(cursor)
        if not pages:
            raise asyncio.CancelledError
        return pages.pop(0)

    async def offer(recipe):
        return "under way"

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(Relay(SimpleNamespace(outbox=outbox), SimpleNamespace(offer=offer)).run())
    assert asked == [Cursor(), Cursor(7, "old"), Cursor(7, "old"), Cursor(1, "new")]
