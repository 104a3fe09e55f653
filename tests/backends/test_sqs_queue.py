"""The SQS queue against the worst that a standard queue may do, and what it says of refusals."""

import asyncio
import json
import os
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from random import Random

import msgspec
import pytest

from chaoslab.runtime.sockets import free_port
from chaoslab_server.backends import BACKENDS
from chaoslab_server.backends.protocol import StoredJob, WorkerConfig
from chaoslab_server.backends.sqs_client import Delivery, SqsClient, SqsError
from chaoslab_server.backends.sqs_queue import SqsQueue
from chaoslab_server.backends.worker import Worker
from chaoslab_server.saga import FIRST_RETRY_DELAY, Place, Saga, SagaStep

STEPS = ("reserve", "charge", "ship")
SECRET = "sesame"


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


async def run_unruly(seed, steps=STEPS, fail_attempts=0, waiting=()):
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
    sqs = UnrulyQueue(random)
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


@pytest.fixture
def settings(monkeypatch):
    """Gives this process a private run's environment, for a port. Values of None are unset."""

    def settings(port, **changes):
        launch = BACKENDS["sqs"].program.launch("127.0.0.1", port)
        given = launch.environment_from(os.environ) | {"AWS_SECRET_ACCESS_KEY": SECRET} | changes
        monkeypatch.setattr(os, "environ", {k: v for k, v in given.items() if v is not None})

    return settings


def problem():
    with pytest.raises(SqsError) as raised:
        asyncio.run(SqsClient("mine", 10, own=False)._open())
    assert SECRET not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("InvalidClientTokenId", "it refused the credentials (InvalidClientTokenId)"),
        ("SignatureDoesNotMatch", "it refused the credentials"),
        ("ExpiredToken", "it refused the credentials"),
        ("AccessDenied", "may not do sqs:GetQueueUrl on mine"),
        ("QueueDoesNotExist", "have no queue mine"),
        ("KmsDisabled", "GetQueueUrl failed with 'KmsDisabled'"),
    ],
)
def test_a_refusal_is_put_in_words_that_quote_no_secret(settings, code, words):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(403)
            self.end_headers()
            said = {"__type": f"com.amazonaws.sqs#{code}", "message": str(self.headers)}
            self.wfile.write(json.dumps(said).encode())

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        settings(server.server_port, AWS_SESSION_TOKEN=SECRET)
        assert words in problem()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "no connection"),
        ({"AWS_DEFAULT_REGION": None}, "no region is set"),
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "finds no credentials"),
        ({"AWS_SECRET_ACCESS_KEY": None}, "half of the AWS credentials"),
        ({"AWS_PROFILE": SECRET}, "a profile that does not exist"),
        ({"AWS_ENDPOINT_URL_SQS": f"me:{SECRET}@127.0.0.1"}, "is not valid"),
    ],
)
def test_a_bad_setting_is_named(settings, changes, words):
    settings(free_port(), **changes)
    assert words in problem()
