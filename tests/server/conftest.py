import logging
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

import pytest
import trio
import trio.testing

from chaoslab_server import Job, JobEvent, Store
from server.wire import Client, running


class Committed(NamedTuple):
    at: float
    job: Job
    event: JobEvent


@pytest.fixture
def log() -> list[Committed]:
    """Everything that `store` has committed."""
    return []


@pytest.fixture
def store(log: list[Committed]) -> Iterator[Store]:
    store = Store(None, lambda job, event: log.append(Committed(trio.current_time(), job, event)))
    yield store
    store.close()


@pytest.fixture
async def client(store: Store, autojump_clock: trio.testing.MockClock) -> AsyncIterator[Client]:
    assert trio.lowlevel.current_clock() is autojump_clock, "name autojump_clock in the test too"
    async with running(store) as client:
        yield client


@pytest.fixture(autouse=True)
def nothing_logged(caplog: pytest.LogCaptureFixture) -> Iterator[None]:
    """Quart and Hypercorn log errors in place of raising them. Clear `caplog` to allow one."""
    yield
    records = caplog.get_records("call")
    assert [record.getMessage() for record in records if record.levelno >= logging.WARNING] == []
