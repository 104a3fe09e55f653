"""The many-step job in the pool, at every moment of a crash. tests/backends has the contract."""

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from chaoslab_server import Job, Settings
from chaoslab_server.jobs.runners import saga_for
from chaoslab_server.model import STARTED
from server.wire import ANN, running


@settings(derandomize=True, max_examples=60, database=None)
@given(st.integers(0, 200), st.booleans())
def test_the_steps_share_out_the_jobs_own_timetable(events, multi_step):
    job = Job("job", None, 90.0, events, False, multi_step=multi_step)
    expected, event = [], STARTED
    while not event.is_end:
        expected.append((pytest.approx(job.seconds_until(event)), event.progress))
        event = job.event_after(event)
    steps = saga_for(job, Settings()).steps
    found = [(s.position * s.seconds + at, share) for s in steps for at, share in s.timetable()]
    assert found == expected


@pytest.mark.parametrize(
    ("crash_at", "repeated"),
    [(5, "reserve"), (15, "charge"), (25, None), (35, "refund"), (45, "release")],
)
async def test_a_crash_repeats_only_the_step_under_way(
    store, log, crash_at, repeated, autojump_clock
):
    effects = []

    def ledger(step, what):
        effects.extend([step.name] * (what == "effect"))

    async with running(store, ledger=ledger) as client:
        await client.start_job(duration=30, multiStep=True, fail=True)
        await trio.sleep(crash_at)
    async with running(store, ledger=ledger):
        await trio.sleep(100)
    once = ["reserve", "charge", "refund", "release"]
    assert effects == [name for name in once for _ in range(1 + (name == repeated))]
    assert [each.event.status for each in log if each.event.is_end] == ["failed"]


async def test_a_compensation_outlasts_the_attempts_and_its_failures_are_not_the_jobs(
    store, caplog, autojump_clock
):
    tries = []

    def ledger(step, what):
        if what != "over":
            tries.append(step.name)
            if step.name == "release" and tries.count("release") <= 6:
                raise OSError

    async with running(store, ledger=ledger, attempts=2) as client:
        body = {"duration": 3, "multiStep": True, "poison": "crash", "failStep": "charge"}
        await client.post(body, ANN, to="/jobs/sync")
        [letter] = (await client.get("/dead-letters", ANN)).json["deadLetters"]
    assert tries == ["reserve", "charge", "charge", "refund", *["release"] * 7]
    assert (letter["reason"], letter["attempts"]) == ("crash", 2)
    caplog.clear()


async def test_each_step_has_its_own_attempts(store, caplog, autojump_clock):
    tries = []

    def ledger(step, what):
        if what != "over":
            tries.append(step.name)
            if tries.count(step.name) < 3:
                raise OSError

    async with running(store, ledger=ledger) as client:
        end = (await client.post({"multiStep": True}, to="/jobs/sync")).json
    assert (end["status"], len(tries)) == ("completed", 9)
    caplog.clear()


@pytest.mark.parametrize(
    "body",
    [
        {"failStep": "ship"},
        {"multiStep": True, "failStep": "pack"},
        {"multiStep": 3},
        {"multiStep": True, "providerId": "p"},
    ],
)
async def test_a_body_that_makes_no_sense_is_refused(client, body, autojump_clock):
    assert (await client.post(body)).is_problem(400)
