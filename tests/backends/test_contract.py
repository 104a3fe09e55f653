"""What a caller and the ledger see is the same on every back end. All the processes are real."""

from dataclasses import dataclass

import pytest
import trio
from tools.backends.stack import stack_of

from backend_needs import ALL, needs_backend
from backends.driving import attempts, begun, course, end, events, quick, submit
from backends.side_by_side import side_by_side

pytestmark = pytest.mark.wall_clock

MANY = {"multiStep": True}
FORWARD = ["reserve", "charge", "ship"]
# A job's body; then its end, its attempts in order, and the reason if it is a dead letter.
CASES = {
    "plain": ({}, "completed", ["work"], None),
    "refused": ({"fail": True}, "failed", ["(work)"], None),
    "retried": ({"failAttempts": 1}, "completed", ["(work)", "work"], None),
    "crashes": ({"poison": "crash"}, "failed", ["(work)"] * 2, "crash"),
    "hangs": ({"poison": "hang"}, "failed", ["(work)"] * 2, "timeout"),
    "many": (MANY, "completed", FORWARD, None),
    "no stock": (MANY | {"fail": True, "failStep": "reserve"}, "failed", ["(reserve)"], None),
    "declined": (
        MANY | {"fail": True, "failStep": "charge"},
        *("failed", ["reserve", "(charge)", "release"], None),
    ),
    "unshippable": (
        MANY | {"fail": True},
        *("failed", ["reserve", "charge", "(ship)", "refund", "release"], None),
    ),
    "charge retried": (
        MANY | {"failAttempts": 1, "failStep": "charge"},
        *("completed", ["reserve", "(charge)", "charge", "ship"], None),
    ),
    "charge hangs": (
        MANY | {"poison": "hang", "failStep": "charge"},
        *("failed", ["reserve", "(charge)", "(charge)", "refund", "release"], "timeout"),
    ),
    "ship crashes": (
        MANY | {"poison": "crash"},
        "failed",
        ["reserve", "charge", "(ship)", "(ship)", "recall", "refund", "release"],
        "crash",
    ),
    # Longer in all than the timeout, which is each step's own.
    "many slow": (MANY | {"duration": 3.3}, "completed", FORWARD, None),
}


@dataclass
class Seen:
    job: str
    replayed: str
    events: list
    attempts: list
    letter: dict | None


@pytest.fixture(scope="module", params=ALL)
def seen(request, tmp_path_factory):
    """One server runs all the cases at once, since starting Temporal takes longer than they do."""
    backend, found = needs_backend(request.param), {}

    async def follow(stack, name, body):
        body = {"duration": 0.3, "progressEvents": 3} | body
        job = await submit(stack, name, **body)
        log = await events(stack, job)
        letters = (await stack.ask("/dead-letters"))["deadLetters"]
        letter = next((each for each in letters if each["id"] == job), None)
        replayed = await submit(stack, name, **body)
        found[name] = Seen(job, replayed, log, attempts(stack, job), letter)
        if name == "crashes":
            again = (await stack.ask(f"/dead-letters/{job}/retry", {}))["jobId"]
            found["tried again"] = again != job, await end(stack, again), attempts(stack, again)

    async def main():
        options = ["--attempts", "2", "--attempt-timeout", "3"]
        folder = tmp_path_factory.mktemp(backend)
        async with stack_of(backend, folder, *options) as stack, trio.open_nursery() as nursery:
            for name, (body, *_) in CASES.items():
                nursery.start_soon(follow, stack, name, body)
        assert "Traceback" not in stack.said

    trio.run(main)
    return found


@pytest.mark.parametrize("name", CASES)
def test_a_job_ends_as_asked_and_the_ledger_agrees(seen, name):
    _, status, expected, reason = CASES[name]
    job = seen[name]
    assert (job.events[-1]["status"], job.attempts) == (status, expected)
    assert (job.letter and (job.letter["reason"], job.letter["attempts"])) == (
        reason and (reason, 2)
    )
    assert job.replayed == job.job
    assert [event["eventId"] for event in job.events] == list(range(1, len(job.events) + 1))


@pytest.mark.parametrize("name", ["plain", "retried", "many", "charge retried"])
def test_the_events_are_the_same_whatever_ran_the_job(seen, name):
    assert [(event["status"], event["progress"]) for event in seen[name].events] == [
        ("queued", 0),
        *(("processing", progress) for progress in (0, 0.25, 0.5, 0.75)),
        ("completed", 1),
    ]


def test_a_dead_letter_is_tried_again_as_a_new_job(seen):
    assert seen["tried again"] == (True, "failed", ["(work)"] * 2)


@side_by_side(ALL)
async def test_a_killed_workers_steps_are_taken_up_and_no_finished_one_again(backend, folder):
    async with stack_of(backend, folder, *quick(backend)) as stack:
        # At the kill, one is at its only step, one charges, and one is being compensated.
        undone = await submit(stack, duration=6, fail=True, failStep="charge", **MANY)
        await begun(stack, undone, "(charge)")
        charging = await submit(stack, duration=6, **MANY)
        single = await submit(stack, duration=5, progressEvents=0)
        await begun(stack, undone, "release")
        await begun(stack, charging, "charge")
        await stack.kill_worker()
        await stack.replace_worker()
        ends = [await end(stack, job) for job in (undone, charging, single)]
    assert ends == ["failed", "completed", "completed"]
    assert attempts(stack, undone) == ["reserve", "(charge)", "release", "release"]
    assert attempts(stack, charging) == ["reserve", "charge", "charge", "ship"]
    assert attempts(stack, single) == ["work", "work"]


@side_by_side(ALL)
async def test_a_server_killed_after_each_202_loses_no_job_and_starts_none_twice(backend, folder):
    """Nor does it use an attempt up: each step has only one."""
    jobs = []
    async with stack_of(backend, folder, "--attempts", "1", *quick(backend)) as stack:
        # Before the relay can have seen the last job, as it does, and once the job runs.
        for delay in (0, 0.02, None):
            await stack.wait_for_worker()
            jobs += [await submit(stack, duration=0.9, **MANY) for _ in range(4)]
            if delay is None:
                await begun(stack, jobs[-1], "reserve")
            else:
                await trio.sleep(delay)
            await stack.kill_server()
            await stack.start_server()
        assert {await end(stack, job) for job in jobs} == {"completed"}
    # A second start would go back to the first step, or run beside the first start.
    assert [course(stack, job) for job in jobs] == [FORWARD] * len(jobs)
    for number, job in enumerate(jobs):
        kills = 3 - number // 4
        assert len(attempts(stack, job)) <= len(FORWARD) + kills
