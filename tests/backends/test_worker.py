"""A worker's own rules, with no back end behind it."""

import asyncio
import time
from types import SimpleNamespace

import msgspec
import pytest

from chaoslab_server.backends.protocol import OutboxCursor, OutboxPage, WorkerConfig
from chaoslab_server.backends.worker import OutboxRelay, Worker
from chaoslab_server.ledger import no_ledger
from chaoslab_server.saga import LastAttempt, Saga, SagaStep

CONFIG = WorkerConfig("any", {}, "", concurrency=1, timeout=1, server_started=100)


@pytest.mark.parametrize(
    ("last", "number"),
    [(LastAttempt(2, 99), 2), (LastAttempt(2, 101), 3), (LastAttempt(2), 3)],
    ids=["the server restarted", "the worker died", "it failed"],
)
def test_only_a_restart_of_the_server_uses_no_attempt_up(last, number):
    assert Worker(CONFIG, None, no_ledger).attempt_after(last) == number


@pytest.mark.parametrize(("poison", "cause"), [(None, None), ("hang", "timeout")])
def test_a_busy_worker_does_not_use_up_an_attempts_time(poison, cause):
    async def post(path, document):
        asyncio.get_running_loop().call_soon(time.sleep, 0.1)  # other jobs' turns

    worker = Worker(CONFIG, post, no_ledger)
    step = SagaStep("job", "work", 0, attempts=1, timeout=0.3, progress_events=4, poison=poison)
    assert asyncio.run(worker.attempt(step, 1)) == cause


def test_the_relay_names_its_last_job_and_follows_the_server_back():
    pages = [
        OutboxPage([Saga("old", [], [])], 7),
        OutboxPage([], 0),
        OutboxPage([Saga("new", [], [])], 1),
    ]
    asked = []

    async def outbox(cursor):
        asked.append(cursor)
        if not pages:
            raise asyncio.CancelledError
        return pages.pop(0)

    async def offer(saga):
        return "under way"

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(OutboxRelay(SimpleNamespace(outbox=outbox), SimpleNamespace(offer=offer)).run())
    assert asked == [
        OutboxCursor(),
        OutboxCursor(7, "old"),
        OutboxCursor(7, "old"),
        OutboxCursor(1, "new"),
    ]


def test_a_page_that_was_overtaken_by_an_end_does_not_bring_the_job_back():
    async def post(path, document):
        if path == "/outbox":
            await worker.report_end("job", None)
            return msgspec.json.encode(OutboxPage([Saga("job", [], []), Saga("other", [], [])], 2))
        return b'{"ended": true}'

    async def ask():
        await worker.outbox(OutboxCursor())
        return [await worker.has_ended(job) for job in ("job", "other")]

    worker = Worker(CONFIG, post, no_ledger)
    assert asyncio.run(ask()) == [True, False]
