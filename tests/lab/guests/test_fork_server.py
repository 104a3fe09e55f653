"""Forked guests behave as new processes would, and none outlives the lab."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time

import psutil
import pytest

from chaoslab.errors import UsageError
from chaoslab.guests.process import GuestProcess, Program, apart
from guest_driver import Served

LIBRARIES = {
    "plain": "import colorsys",
    "draws": "import plain_too, uuid; value = str(uuid.uuid4())",
    "plain_too": "",
    "configured": "import os; value = os.environ.get('MODE')",
    "unconcerned": "",
    "writes": "open('made', 'w').close()",
    "prints": "print('printed')",
    "threaded": "import threading as t; value = t.Thread(target=t.Event().wait); value.start()",
    "timed": "import time; value = time.monotonic()",
    "calls_back": "import settings; value = settings.value",
    "needs_driver": "import driver; value = driver.value",
    "driver": "value = 'real'",
    "patchable": "def connect(): return 'real'",
    "late": "from patchable import connect; value = connect()",
}
APP = """
import json, os, sys, time, types
preloaded = [name for name in %r if name in sys.modules]
sys.path.append(os.path.dirname(__file__) + "/../site-packages")
import plain, draws
os.environ["MODE"] = "test"
sys.modules["driver"] = types.SimpleNamespace(value="fake")
time.sleep(5)
import configured, unconcerned, writes, prints, threaded, timed, calls_back, needs_driver, patchable
patchable.connect = lambda: "fake"
import late
print(json.dumps({
    "preloaded": preloaded,
    "drawn": [draws.value, calls_back.value],
    "same": [configured.value, os.path.exists("made"), threaded.value.is_alive(), timed.value,
             needs_driver.value, late.value],
    "address": id(sys.modules),
}))
async def app(scope, receive, send): ...
"""


@pytest.fixture(scope="module")
def lives(tmp_path_factory):
    """What the app found in four lives: on seeds 1, 2 and 1, and on 1 from another server."""
    folder = tmp_path_factory.mktemp("lives")
    for part in ("site-packages", "code"):
        (folder / part).mkdir()
    for name, source in LIBRARIES.items():
        (folder / "site-packages" / f"{name}.py").write_text(source)
    (folder / "code" / "settings.py").write_text("import random; value = random.random()")

    def live(seed):
        served = Served(folder, APP % list(LIBRARIES), seed=seed)
        served.process.kill()
        (served.folder / "made").unlink()
        printed, found = served.output.splitlines()[:2]
        assert printed == "printed"
        return json.loads(found)

    found = [live("1"), live("2"), live("1")]
    with apart():
        found.append(live("1"))
    assert not list((folder / "code").rglob("*.pyc"))
    return found


@pytest.mark.skipif(sys.platform != "linux", reason="libraries are preloaded on Linux")
def test_only_libraries_that_are_the_same_in_every_life_are_preloaded(lives):
    for life in lives:
        assert life["preloaded"] == ["plain", "plain_too", "unconcerned", "patchable"]


def test_libraries_meet_what_the_app_did_before_it_imported_them(lives):
    for life in lives:
        assert life["same"] == ["test", True, True, 5, "fake", "fake"]


def test_what_is_drawn_at_import_goes_by_the_seed_of_the_life(lives):
    first, other, again, elsewhere = (life["drawn"] for life in lives)
    assert first == again == elsewhere
    assert not set(first) & set(other)


def test_a_process_apart_has_other_addresses(lives):
    first, _, again, elsewhere = (life["address"] for life in lives)
    assert first == again != elsewhere


def test_an_interpreter_that_does_not_start_is_told(tmp_path):
    python = tmp_path / "python"
    program = Program("server", "app:app", tmp_path, python)
    with pytest.raises(UsageError, match=r"Cannot run .*python: No such file"):
        GuestProcess(program, tmp_path).step(0, 0, 0, [])
    python.write_text("#!/bin/sh\necho broken; exit 1")
    python.chmod(0o755)
    with pytest.raises(UsageError, match=r"has ended\. It said:\nbroken"):
        GuestProcess(program, tmp_path).step(0, 0, 0, [])


def test_windows_is_refused(tmp_path, monkeypatch):
    process = GuestProcess(Program("server", "app:app", tmp_path), tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        with pytest.raises(UsageError, match=r"on Windows\. Use WSL"):
            process.step(0, 0, 0, [])


LAB = """
import sys
from pathlib import Path
from chaoslab.guests.folder import working_folder
from chaoslab.guests.process import GuestProcess, Program
from chaoslab.runtime.interrupts import run_interruptibly

async def main():
    with working_folder() as folder:
        process = GuestProcess(Program("server", "spinner:app", Path.cwd()), folder)
        (folder / "real").touch()
        process.step(0, 0, 0, [["start", "1", {}]])

run_interruptibly(main)
"""
SPINNER = """
import colorsys, itertools, os
if os.path.exists("real"):
    open("spinning", "w").close()
    any(itertools.repeat(0))
"""


def eventually(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never came about")


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_the_lab_though_the_guest_spins_in_c(tmp_path, stop):
    (tmp_path / "spinner.py").write_text(textwrap.dedent(SPINNER))
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    environment = os.environ | {"TMPDIR": str(temporary), "CHAOSLAB_CODE_LIMITS": "100"}
    command = [sys.executable, "-c", LAB]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE) as lab:
        try:
            eventually(lambda: list(temporary.glob("*/spinning")))
            started = psutil.Process(lab.pid).children(recursive=True)
            lab.send_signal(stop)
            said = lab.communicate(timeout=60)[1]
        finally:
            lab.kill()
    assert len(started) >= 3
    assert (b"KeyboardInterrupt" in said) == (stop == signal.SIGINT)
    eventually(lambda: all(map(is_gone, started)) and not list(temporary.iterdir()))
