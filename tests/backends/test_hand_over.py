"""Between the database and a real back end, when one of them is down or has forgotten."""

import shutil
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest
import redis
import trio
from tools.backends.stack import stack_of, until

from backend_needs import OUTSIDE
from backends.driving import attempts, begun, course, end, quick, submit
from backends.side_by_side import side_by_side

pytestmark = pytest.mark.wall_clock

BULLMQ = [each for each in OUTSIDE if each.values == ("bullmq",)]
# SQS knows no job by its ID, and the server keeps each one's place for it.
KNOWING = [each for each in OUTSIDE if each.values != ("sqs",)]


def redis_url(stack):
    return stack.private.launch.environment["CHAOSLAB_REDIS_URL"]


@side_by_side(OUTSIDE)
async def test_a_back_end_wiped_under_a_live_worker_leaves_no_charge_standing(backend, folder):
    async with stack_of(backend, folder, *quick(backend)) as stack:
        job = await submit(stack, duration=4.5, multiStep=True, fail=True, failStep="charge")
        await begun(stack, job, "release")
        await stack.kill_backend()
        shutil.rmtree(stack.backend_folder)
        stack.backend_folder.mkdir()
        await stack.start_backend()
        assert await end(stack, job) == "failed"
        assert "Traceback" not in stack.said
    assert attempts(stack, job) == ["reserve", "(charge)", "release"] * (
        1 if backend == "sqs" else 2
    )


@side_by_side(OUTSIDE)
async def test_a_back_end_that_is_down_delays_jobs_and_loses_none(backend, folder):
    async with stack_of(backend, folder, *quick(backend), started=False) as stack:
        await stack.start_server()
        early = await submit(stack, duration=0)
        await until(lambda: "Cannot reach" in stack.said)
        assert (await stack.ask(f"/jobs/{early}"))["status"] == "queued"
        await stack.start_backend()
        assert await end(stack, early) == "completed"

        running = await submit(stack, duration=3, multiStep=True)
        await begun(stack, running, "charge")
        await stack.kill_backend()
        meanwhile = await submit(stack, duration=0)
        await stack.start_backend()
        assert [await end(stack, job) for job in (running, meanwhile)] == ["completed"] * 2
        if backend == "bullmq":
            assert urlsplit(redis_url(stack)).password not in stack.said
    assert attempts(stack, early) == attempts(stack, meanwhile) == ["work"]
    assert course(stack, running) == ["reserve", "charge", "ship"]


@side_by_side(KNOWING)
async def test_a_job_offered_again_is_not_started_again_unless_it_was_forgotten(backend, folder):
    def copy_database(source, to):
        to.mkdir(exist_ok=True)
        for name in ("chaoslab.db", "chaoslab.db-wal"):
            shutil.copy(source / name, to)

    async with stack_of(backend, folder, *quick(backend), started=False) as stack:
        await stack.start_server()
        good = await submit(stack, duration=0)
        bad = await submit(stack, duration=0, multiStep=True, fail=True, failStep="charge")
        copy_database(folder, folder / "backup")
        await stack.start_backend()
        once = [["work"], ["reserve", "(charge)", "release"]]
        for forgets, expected in ((None, once), (False, once), (True, [a * 2 for a in once])):
            if forgets is not None:
                # The server comes back with both jobs still in its outbox.
                await stack.kill_server()
                copy_database(folder / "backup", folder)
                if forgets:
                    await stack.kill_backend()
                    shutil.rmtree(stack.backend_folder)
                    stack.backend_folder.mkdir()
                    await stack.start_backend()
                await stack.start_server()
            assert [await end(stack, job) for job in (good, bad)] == ["completed", "failed"]
            assert [attempts(stack, job) for job in (good, bad)] == expected


@side_by_side(BULLMQ)
async def test_a_run_that_loses_its_lock_stops(backend, folder):
    async with stack_of(backend, folder, *quick(backend)) as stack:
        job = await submit(stack, duration=4)
        await begun(stack, job, "work")
        with redis.Redis.from_url(redis_url(stack)) as client:
            assert client.delete(*client.keys("*:lock")) == 1
        assert await end(stack, job) == "completed"
        ledger = stack.ledger.entries()
    # Only the second run may end the job, and so by then both are over.
    assert sorted(entry.what for entry in ledger) == ["effect", "effect", "over", "over"]


@side_by_side(BULLMQ)
async def test_a_redis_back_from_a_snapshot_runs_no_ended_job_again(backend, folder):
    async with stack_of(backend, folder, *quick(backend)) as stack:
        job = await submit(stack, duration=1.5, multiStep=True)
        await begun(stack, job, "reserve")
        shutil.copytree(stack.backend_folder, folder / "snapshot")
        assert await end(stack, job) == "completed"
        await stack.kill_backend()
        shutil.copytree(folder / "snapshot", stack.backend_folder, dirs_exist_ok=True)
        await stack.start_backend()
        with redis.Redis.from_url(redis_url(stack)) as client:

            def has_finished_there():
                with suppress(redis.RedisError):
                    return any(client.hget(key, "finishedOn") for key in client.keys(f"*:{job}"))

            await until(has_finished_there)
    assert attempts(stack, job) == ["reserve", "charge", "ship"]


@side_by_side(OUTSIDE)
async def test_servers_that_share_a_back_end_keep_to_their_own_jobs(backend, folder):
    async with (
        stack_of(backend, folder / "one") as one,
        stack_of(backend, folder / "other", started=False) as other,
    ):
        other.private = one.private
        await other.start_server()
        await other.wait_for_worker()
        jobs = [(stack, await submit(stack, duration=0.2)) for stack in (one, other) * 5]
        assert {await end(stack, job) for stack, job in jobs} == {"completed"}
        assert [attempts(stack, job) for stack, job in jobs] == [["work"]] * len(jobs)


@side_by_side(OUTSIDE)
async def test_a_step_whose_worker_dies_in_its_last_attempt_is_undone_too(backend, folder):
    async with stack_of(backend, folder, "--attempts", "1", *quick(backend)) as stack:
        job = await submit(stack, duration=4.5, multiStep=True)
        await begun(stack, job, "reserve")
        await stack.kill_worker()
        assert await end(stack, job) == "failed"
        [letter] = (await stack.ask("/dead-letters"))["deadLetters"]
    assert (letter["reason"], attempts(stack, job)) == ("crash", ["reserve", "release"])


@side_by_side(BULLMQ)
async def test_the_worker_goes_with_a_server_that_is_killed(backend, folder):
    async with stack_of(backend, folder) as stack:
        worker = psutil.Process(stack.worker_ids[-1])
        await stack.kill_server()
        await until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


@side_by_side(BULLMQ)
async def test_an_idle_worker_does_not_take_silence_for_an_outage(backend, folder):
    async with stack_of(backend, folder) as stack:
        with redis.Redis.from_url(redis_url(stack)) as client:

            def waiting():
                return [each["id"] for each in client.client_list() if each["cmd"] == "bzpopmin"]

            await until(waiting)
            before = waiting()
            await trio.sleep(6)
            assert waiting() == before


@side_by_side(OUTSIDE)
async def test_many_attempts_that_time_out_do_not_stop_the_worker(backend, folder):
    options = ["--attempts", "2", "--attempt-timeout", "1.5"]
    async with stack_of(backend, folder, *options) as stack:
        jobs = [await submit(stack, duration=0, poison="hang") for _ in range(100)]
        assert {await end(stack, job) for job in jobs} == {"failed"}
        assert len(stack.said) < 5000
