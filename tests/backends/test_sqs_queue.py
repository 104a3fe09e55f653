"""The SQS queue against the worst that a standard queue may do."""

import asyncio
import time
from collections import defaultdict
from itertools import count
from random import Random

import msgspec
import pytest

from chaoslab_server.backends import sqs_queue
from chaoslab_server.backends.protocol import StoredJob, WorkerConfig
from chaoslab_server.backends.sqs_client import Delivery
from chaoslab_server.backends.sqs_queue import SqsQueue
from chaoslab_server.backends.worker import Worker
from chaoslab_server.saga import FIRST_RETRY_DELAY, Place, Saga, SagaStep

STEPS = ("reserve", "charge", "ship")


class UnrulyQueue:
    """Delivers in any order, twice, and even after a delete. It loses some messages outright."""

    def __init__(self, random):
        self.random, self.waiting, self.numbers = random, [], count()

    async def send(self, body, delay=0):
        if self.random.random() > 0.15:
            copies = [(str(next(self.numbers)), body) for _ in range(self.random.choice((1, 2)))]
            asyncio.get_running_loop().call_later(delay, lambda: self.waiting.extend(copies))

    async def receive(self, most):
        await asyncio.sleep(0.002)
        self.random.shuffle(self.waiting)
        taken, self.waiting = self.waiting[:most], self.waiting[most:]
        self.waiting += [each for each in taken if self.random.random() < 0.6]
        return [Delivery(name, str(next(self.numbers)), body) for name, body in taken]

    async def extend(self, deliveries):
        pass

    async def delete(self, delivery):
        await asyncio.sleep(self.random.random() * 0.01)


async def run_unruly(seed, steps=STEPS, fail_attempts=0, waiting=(), kind=UnrulyQueue):
    """Gives how 20 jobs ended, and their ledger. With messages `waiting`, no job is offered."""
    random, marks, places, ends = Random(seed), defaultdict(list), {}, {}

    def step(job, name):
        return SagaStep(job, name, random.random() * 0.03, 2, 60, fail_attempts=fail_attempts)

    def ledger(step, what):
        marks[step.job].append((step.name, what, time.monotonic()))

    sagas = {job: Saga(job, [step(job, name) for name in steps], []) for job in map(str, range(20))}

    async def post(path, document):
        await asyncio.sleep(random.random() * 0.005)
        if path == "/outbox/job":
            job = document.job
            return msgspec.json.encode(
                StoredJob() if job in ends else StoredJob(sagas[job], places.get(job))
            )
        if path == "/outbox/place":
            if document.place != Place() or document.job not in places:
                places[document.job] = document.place
        elif document.data.status != "processing":
            ends.setdefault(document.data.job_id, document.data.status)
        return b""

    config = WorkerConfig("sqs", {}, "", concurrency=5, timeout=0.01, queue="ours")
    sqs = kind(random)
    sqs.waiting += [(body, body) for body in waiting]
    queue = SqsQueue(Worker(config, post, ledger), sqs)
    working, deadline = asyncio.create_task(queue.work()), time.monotonic() + 60
    while len(ends) < len(sagas) and time.monotonic() < deadline and not working.done():
        for job in () if waiting else sagas.keys() - ends.keys():
            await queue.offer(sagas[job])
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.1)  # for copies that come after the end
    working.cancel()
    return ends, marks


@pytest.mark.wall_clock
def test_no_job_is_lost_and_no_step_runs_twice_whatever_is_delivered():
    async def main():
        return await asyncio.gather(*map(run_unruly, range(5)))

    once = [(step, what) for step in STEPS for what in ("effect", "over")]
    for ends, marks in asyncio.run(main()):
        assert list(ends.values()) == ["completed"] * 20
        assert [[mark[:2] for mark in job] for job in marks.values()] == [once] * 20


@pytest.mark.wall_clock
def test_a_copy_of_a_message_does_not_cut_the_wait_for_a_retry_short():
    ends, marks = asyncio.run(run_unruly(1, steps=["charge"], fail_attempts=1))
    assert list(ends.values()) == ["completed"] * 20
    for _, failed, retried, _ in marks.values():
        assert retried[2] - failed[2] > 0.99 * FIRST_RETRY_DELAY


@pytest.mark.wall_clock
def test_a_message_as_the_first_release_stored_it_is_run():
    stored = [f'{{"server":"ours","job":"{job}","due":1798761600.5}}' for job in range(20)]
    ends, _ = asyncio.run(run_unruly(1, waiting=stored))
    assert list(ends.values()) == ["completed"] * 20


@pytest.mark.wall_clock
def test_a_strangers_message_that_keeps_coming_back_strands_no_job(monkeypatch):
    class NeverEmpty(UnrulyQueue):
        async def receive(self, most):
            return await super().receive(most) or [Delivery("stranger", "receipt", "hello")]

    monkeypatch.setattr(sqs_queue, "LONG_POLL_SECONDS", 0.1)
    ends, _ = asyncio.run(run_unruly(1, kind=NeverEmpty))
    assert list(ends.values()) == ["completed"] * 20


@pytest.mark.wall_clock
def test_an_extension_that_hangs_does_not_stop_the_next():
    asked = []

    class Hanging(UnrulyQueue):
        async def extend(self, deliveries):
            asked.append(deliveries)
            await asyncio.Event().wait()

    asyncio.run(run_unruly(1, kind=Hanging))
    assert len(asked) > 1
