"""A guest that runs away is stopped, with its place, and leaves no process."""

import signal
import sys

import psutil
import pytest

from chaoslab.errors import UsageError
from chaoslab.guests.process import GuestProcess, Program
from guest_scripts import run_script, scripted

HEAD = "import asyncio, ctypes, itertools, os, time\n"
STREAM = """async def main():
    await send({"type": "http.response.start", "status": 200})
    while True:
        await send({"type": "http.response.body", "body": b"x" * 1_000_000, "more_body": True})
        await asyncio.sleep(1)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("limits")


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setenv("CHAOSLAB_CODE_LIMITS", "0.05")


RUNAWAYS = {
    "python": ("while True: pass", "spins: it has used 0.5 s of CPU time", 2),
    "c": ("any(itertools.repeat(0))", "spins", 2),
    "thread": (
        "async def main(): await asyncio.to_thread(lambda: any(itertools.repeat(0)))",
        "spins",
        2,
    ),
    "pipe": ("os.read(os.pipe()[0], 1)", "hangs: it has waited 0.5 s", 2),
    "sleep-in-c": ("while True: ctypes.PyDLL(None).usleep(20_000)", "hangs", 2),
    "timers": ("async def main():\n    while True: await asyncio.sleep(1e-6)", "so dense", 3),
    "sleeps": ("while True: time.sleep(0.001)", "so dense", 2),
    "lines": ("while True: os.write(1, b'\\n' * 100)", "floods its output", 2),
    "one-line": ("while True: os.write(2, b'x' * 1000)", "floods its output", 2),
    "memory": ("kept = b'x' * 120_000_000\nwhile True: pass", "more than 100 MB of memory", None),
    "crash": ("ctypes.memset(1, 0, 1)", f"crashed, with signal {signal.SIGSEGV:d}", 2),
    "exit": ("print('bye'); os._exit(7)", "exited with status 7.\nIts output ended:\nbye", None),
}


@pytest.mark.parametrize(("script", "said", "line"), RUNAWAYS.values(), ids=RUNAWAYS)
def test_a_runaway_is_stopped_with_its_place(folder, script, said, line):
    with scripted(folder, HEAD + script) as served:
        pid = served.process._running._child.pid
        with pytest.raises(UsageError) as stopped:
            served.json("/")
        assert not psutil.pid_exists(pid)
    assert said in str(stopped.value)
    assert line is None or f'script.py", line {line}' in str(stopped.value)


def test_an_endless_answer_is_stopped(folder):
    with scripted(folder, HEAD + STREAM) as served:
        connection = served.request("/")
        with pytest.raises(UsageError, match="floods its connections"):  # noqa: PT012
            while True:
                served.received[connection] = b""
                served.next_timer()


def test_polling_for_long_is_no_runaway(folder):
    assert run_script(folder, HEAD + "for _ in range(6000): time.sleep(0.02)") == ""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the states of threads")
def test_a_process_that_is_given_no_core_does_not_hang(folder):
    """It stops itself for longer than the limit, and a timer of the kernel's sets it going."""
    script = f"""
        import ctypes, os, struct
        libc, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
        libc.timer_create(1, struct.pack("Pii48x", 0, {signal.SIGCONT:d}, 0), ctypes.byref(timer))
        libc.timer_settime(timer, 0, struct.pack("4l", 1, 0, 1, 0), None)
        os.kill(os.getpid(), {signal.SIGSTOP:d})
        print("on")
    """
    assert run_script(folder, script) == "on\n"


def test_an_import_has_longer_than_a_step(tmp_path):
    source = "import resource\nwhile sum(resource.getrusage(0)[:2]) < 0.8: pass\napp = 1"
    (tmp_path / "slow.py").write_text(source)
    process = GuestProcess(Program("server", "slow:app", tmp_path), tmp_path)
    with pytest.raises(UsageError) as stopped:
        process.step(0, 0, 0, [["start", "1", {}]])
    assert "spins" not in str(stopped.value)
    assert "int" in str(stopped.value)  # it got as far as looking at the app


def test_the_factor_must_be_a_number(folder, monkeypatch):
    monkeypatch.setenv("CHAOSLAB_CODE_LIMITS", "lots")
    with pytest.raises(UsageError, match="CHAOSLAB_CODE_LIMITS must be a number above 0"):
        run_script(folder, "")


def test_every_copy_of_a_client_is_told_why_their_process_ended(tmp_path):
    (tmp_path / "client.py").write_text(
        "import asyncio\n"
        "def tap(operation, body): ...\n"
        "async def launch(device):\n"
        "    await asyncio.gather(*(asyncio.open_connection('lab.invalid', 80) for _ in range(60)))"
    )
    process = GuestProcess(Program("client", str(tmp_path / "client.py"), tmp_path), tmp_path)
    options = {"address": "http://lab.invalid", "headers": {}, "storage": {}, "http": "1.1"}
    for copy in (1, 2):
        with pytest.raises(UsageError, match="opens more than 50 connections at one instant"):
            process.step(copy, 0, 0, [["start", "1", options]])
