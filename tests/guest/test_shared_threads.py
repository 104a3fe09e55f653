"""Clients that share a process, and so the locks and pools of its libraries."""

import pytest

from chaoslab.guests.process import GuestProcess, Program
from guest_driver import PYTHON

CLIENT = """
import asyncio, concurrent.futures, logging, sys, threading, time

# What a library would keep in its objects, which every client shares.
pool = vars(logging.root).setdefault("pool", concurrent.futures.ThreadPoolExecutor(1))
lock = vars(logging.root).setdefault("lock", threading.Lock())

def launch(given):
    global device
    device = given

def hold():
    with lock:
        time.sleep(10)

def load():
    sys.path.append(device.headers["library"])
    return __import__("slow").whole

async def tap(operation, body):
    if operation == "pool":
        await asyncio.get_running_loop().run_in_executor(pool, time.sleep, 10)
    elif operation == "thread":
        threading.Timer(10, device.show, [operation, "ran"]).start()
        return
    else:
        globals()[operation]()
    device.show(operation, "done")
"""


class Clients:
    def __init__(self, folder):
        for name, source in (
            ("code/client.py", CLIENT),
            ("site-packages/slow.py", "import time\ntime.sleep(10)\nwhole = True"),
        ):
            (folder / name).parent.mkdir()
            (folder / name).write_text(source)
        (folder / "work").mkdir()
        program = Program("client", str(folder / "code/client.py"), folder / "code", PYTHON)
        self.process = GuestProcess(program, folder / "work")
        self.now, self.timers, self.shown = 0.0, {}, []
        headers = {"library": str(folder / "site-packages")}
        options = {"address": "http://lab", "headers": headers, "storage": {}, "http": "1.1"}
        for number in (1, 2):
            self.step(number, ["start", str(number), options])

    def step(self, number, *messages):
        self.timers[number], answers, _ = self.process.step(number, self.now, self.now, [*messages])
        assert [each for each in answers if each[0] == "crash"] == []
        self.shown += [(number, round(self.now)) for each in answers if each[0] == "show"]

    def tap(self, number, operation):
        self.step(number, ["tap", operation, {}])

    def wait(self, seconds):
        until = self.now + seconds
        while due := [(at, n) for n, at in self.timers.items() if at is not None and at <= until]:
            self.now, number = min(due)
            self.step(number)
        self.now = until


@pytest.fixture
def clients(tmp_path):
    clients = Clients(tmp_path)
    yield clients
    clients.process.kill()


def test_a_kill_ends_the_threads_of_that_client_alone(clients):
    clients.tap(1, "thread")
    clients.tap(2, "thread")
    clients.step(1, ["kill"])
    clients.wait(60)
    assert clients.shown == [(2, 10)]


def test_a_shared_pool_works_for_a_client_that_did_not_start_it(clients):
    clients.tap(1, "pool")
    clients.wait(20)
    clients.step(1, ["kill"])
    clients.tap(2, "pool")
    clients.wait(60)
    assert clients.shown == [(1, 10), (2, 30)]


@pytest.mark.parametrize(("operation", "done_at"), [("hold", 20), ("load", 10)])
def test_a_client_waits_for_anothers_lock_but_not_for_its_import(clients, operation, done_at):
    clients.tap(1, operation)
    clients.tap(2, operation)
    clients.wait(60)
    assert clients.shown == [(1, 10), (2, pytest.approx(done_at, abs=1))]


@pytest.mark.parametrize("operation", ["hold", "load"])
def test_a_killed_client_gives_up_its_locks_and_imports(clients, operation):
    clients.tap(1, operation)
    clients.wait(1)
    clients.step(1, ["kill"])
    clients.tap(2, operation)
    clients.wait(60)
    assert clients.shown == [(2, 11)]
