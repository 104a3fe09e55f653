"""`kill -9` of a real `chaoslab serve`, under load.

CHAOSLAB_KILLS sets how often, and CHAOSLAB_KILL_SEED the moments. `pytest -s` shows the figures.
A moment counts from the server's progress, so a slow machine takes longer and tests no less.
"""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager, closing
from random import Random

import pytest
import trio

from server.kill_load import CUT_OFF, Load
from server.wire import OPERATOR_TOKEN, SECRET, Client

pytestmark = pytest.mark.wall_clock

KILLS = int(os.environ.get("CHAOSLAB_KILLS", "5"))
SEED = int(os.environ.get("CHAOSLAB_KILL_SEED", "1"))
SUBMITTERS = 8
# For one step of one operation. Only a job that never ends comes near it.
GIVE_UP_SECONDS = 120


class Life:
    """One server process, from its start to its death."""

    def __init__(self, number, process, port, streams):
        self.number = number
        self.client = Client(self._connect)
        self._process = process
        self._port = port
        self._streams = streams
        self._killed = False

    def kill_after(self, seconds):
        time.sleep(seconds)
        self._killed = True
        self._process.kill()

    async def until_killed(self, task, *arguments):
        try:
            await task(*arguments)
        except CUT_OFF:
            if not self._killed:
                raise

    async def _connect(self):
        await trio.lowlevel.checkpoint()
        if self._killed:
            raise ConnectionRefusedError  # the port may be another program's by now
        stream = await trio.open_tcp_stream("127.0.0.1", self._port)
        self._streams.callback(stream.socket.close)
        return stream


@asynccontextmanager
async def serving(database, number):
    command = [sys.executable, "-m", "chaoslab", "serve", "--port", "0", "--attempts", "2"]
    complaints = database.with_name("stderr.txt")
    with complaints.open("wb") as stderr:
        process = await trio.lowlevel.open_process(
            [*command, "--db", database],
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=os.environ
            | {"CHAOSLAB_WEBHOOK_SECRET": SECRET, "CHAOSLAB_OPERATOR_TOKEN": OPERATOR_TOKEN},
        )
    try:
        async with process.stdout, AsyncExitStack() as streams:
            greeting = (await process.stdout.receive_some()).decode()
            assert greeting.startswith("Serving http://127.0.0.1:"), complaints.read_text()
            port = int(greeting.split(":")[2].split("/")[0])
            yield Life(number, process, port, streams)
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
    assert (process.returncode, complaints.read_text()) == (-signal.SIGKILL, "")


async def for_each(operations, step):
    waiting = iter(operations)

    async def take_turns():
        for operation in waiting:
            with trio.fail_after(GIVE_UP_SECONDS):
                await step(operation)

    async with trio.open_nursery() as nursery:
        for _ in range(SUBMITTERS):
            nursery.start_soon(take_turns)


async def live_and_die(life, load, unchecked, moments):
    """An operation leaves `unchecked` once a restart has been seen to keep its end."""
    # Every fifth server dies while it is still picking up after the last.
    early = life.number % 5 == 2
    submits, delay = moments.randint(15, 60), moments.uniform(0, 0.05)
    accepted = trio.Semaphore(0)

    def follow(operation):
        if not operation.ended:
            nursery.start_soon(life.until_killed, load.follow, life.client, operation, life.number)

    async def pick_up(operation):
        await load.pick_up(life.client, operation)
        if operation.ended:
            del unchecked[operation.name]
        follow(operation)

    async def keep_submitting():
        while True:
            operation = load.new_operation(life.number)
            unchecked[operation.name] = operation
            await load.submit(life.client, operation)
            accepted.release()
            follow(operation)

    async def take_load():
        await for_each(list(unchecked.values()), lambda each: life.until_killed(pick_up, each))
        for _ in range(SUBMITTERS):
            nursery.start_soon(life.until_killed, keep_submitting)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(take_load)
        for _ in range(0 if early else submits):
            await accepted.acquire()
        # From a thread, or the kill would only ever come while the callers are idle.
        await trio.to_thread.run_sync(life.kill_after, delay)


@pytest.mark.timeout(GIVE_UP_SECONDS * 2 + KILLS * 30)
async def test_no_promise_is_broken_by_kill_9(tmp_path):
    database, unchecked = tmp_path / "jobs.db", {}
    load, moments = Load(Random(f"jobs {SEED}")), Random(f"kills {SEED}")
    for number in range(KILLS):
        async with serving(database, number) as life:
            await live_and_die(life, load, unchecked, moments)

    async with serving(database, KILLS) as life:

        async def finish(operation):
            await load.pick_up(life.client, operation)
            if not operation.ended:
                await load.follow(life.client, operation, life.number)

        await for_each(unchecked.values(), finish)
        await for_each(load.operations, lambda each: load.audit(life.client, each))

    # A stream stops at the first end, so only the file can show that there is no second.
    with closing(sqlite3.connect(database)) as stored:
        assert stored.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        counts = {
            table: stored.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
            for table in ("jobs", "events", "dead_letters")
        }
    assert counts == {
        "jobs": len(load.operations),
        "events": sum(len(each.events) for each in load.operations),
        "dead_letters": sum(each.kind == "dead letter" for each in load.operations),
    }
    assert load.figures["streams resumed"] > 0
    print(f"\n{KILLS} kills, seed {SEED}:", counts | load.figures)
