"""Ways for tests to drive a real `chaoslab serve`, and to read its ledger."""

import json
import re
from itertools import groupby, pairwise

import trio
from tools.backends.stack import GIVE_UP_S, until

from chaoslab_server.backends import BACKENDS


def quick(backend):
    """The options that make a dead worker's steps move on soon."""
    return [] if BACKENDS[backend].embedded else ["--worker-timeout", "3"]


async def submit(stack, key=None, **body):
    return (await stack.ask("/jobs", body, key))["jobId"]


async def events(stack, job):
    """The job's whole log, once it has ended."""
    with trio.fail_after(GIVE_UP_S):
        stream = (await stack.call(f"/jobs/{job}/events")).body.decode()
    return [json.loads(data) for data in re.findall(r'^data: (\{"eventId.*)', stream, re.MULTILINE)]


async def end(stack, job):
    return (await events(stack, job))[-1]["status"]


def attempts(stack, job):
    """Each by its step's name; in brackets if it had no effect."""
    return [
        entry.step if entry.what == "effect" else f"({entry.step})"
        for entry in stack.ledger.entries()
        if entry.job == job and entry.what != "over"
    ]


def course(stack, job):
    """Its steps, with those that a kill made it repeat given once."""
    marks = [entry.what for entry in stack.ledger.entries() if entry.job == job]
    assert ("over", "over") not in pairwise(marks), "two attempts ran side by side"
    return [step for step, _ in groupby(attempts(stack, job))]


async def begun(stack, job, step):
    await until(lambda: step in attempts(stack, job))
