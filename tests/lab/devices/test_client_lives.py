"""What one life of a Python client keeps is gone after a kill, and no other copy sees it."""

import importlib.util
import shutil

import pytest

from chaoslab_reports.history import events as h
from lab_runs import fault
from own_clients import SOUND, changed, play_client

EXPECT = '[[expect]]\nshown = "all"\n'
KILL = fault("kill", "5s", "5s")


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A folder of installed packages, with an SDK in it."""
    (folder := tmp_path / "site-packages" / "acme").mkdir(parents=True)
    (folder / "__init__.py").write_text("pending = {}")
    (folder / "late.py").write_text("pending = {}")
    (folder / "hook.py").write_text("import json\nvars(json).setdefault('pending', {})")
    monkeypatch.setenv("ACME", str(folder.parent))
    return folder


FIND_IT = "import os, sys; sys.path.append(os.environ['ACME'])\n"
COUNTING = """
import builtins, importlib, json, pathlib, sqlite3, tempfile
import acme, acme.hook

def count_in(names):
    names["n"] = str(int(names.get("n", 0)) + 1)
    return names["n"]

def on(owner):
    if not hasattr(owner, "kept"):
        owner.kept = {}
    return count_in(owner.kept)

def in_file(path):
    with open(path, "a") as file:
        file.write("x")
    return len(pathlib.Path(path).read_text())

def in_database():
    with sqlite3.connect("jobs.db") as database:
        database.execute("create table if not exists t (n)")
        database.execute("insert into t values (1)")
        return database.execute("select count(*) from t").fetchone()[0]

def launch(device): print(*counts())
def tap(operation, body): print(*counts())
"""


def counted(folder, counts):
    """What each of two devices printed at its launch, its tap, and its launch after a kill."""
    source = f"{FIND_IT}{COUNTING}\ndef counts(): return {counts}"
    played = play_client(folder, source, KILL, count=2, devices='start = "1s..2s"')
    assert not played.of(h.ClientCrashed)
    logged = played.of(h.Logged)
    lines = [[e.text for e in logged if e.device == each] for each in (0, 1)]
    return [[set(line.split()) for line in "\n".join(each).splitlines()] for each in lines]


def test_pending_jobs_in_an_installed_package_go_with_a_kill(tmp_path, installed):
    source = changed(("device.storage", "acme.pending"), ("device: Any", FIND_IT + "import acme"))
    played = play_client(tmp_path, source, KILL + EXPECT)
    assert (played.outcomes, played.run.verdict) == (["missed"], "fail")


def test_memory_belongs_to_one_life(tmp_path, installed):
    counts = """(
        count_in(acme.pending), count_in(importlib.import_module("acme.late").pending),
        count_in(json.pending), count_in(os.environ), on(builtins), on(json.JSONDecoder),
        on(importlib.import_module("colorsys")),
    )"""
    assert counted(tmp_path, counts) == [[{"1"}, {"2"}, {"1"}]] * 2


def test_files_belong_to_one_device_and_survive_a_kill(tmp_path, installed):
    counts = f"""(
        in_file("jobs"), in_file(tempfile.gettempdir() + "/jobs"), in_file("{installed}/jobs"),
    )"""
    assert counted(tmp_path, counts) == [[{"1"}, {"2"}, {"3"}]] * 2
    assert not (installed / "jobs").exists()


def test_each_device_has_its_own_database(tmp_path, installed):
    assert counted(tmp_path, "[in_database()]") == [[{"1"}, {"2"}, {"3"}]] * 2


def test_state_that_is_hung_on_a_library_late_is_never_a_pass(tmp_path):
    source = f"""{SOUND}
sound_tap = tap
def tap(operation, body):
    httpx.last_tap = operation
    sound_tap(operation, body)
"""
    played = play_client(tmp_path, source, EXPECT, count=2, devices='start = "1s..2s"')
    assert played.run.verdict == "inconclusive"
    assert "set httpx.last_tap" in played.run.reasons[0]


def test_an_unknown_compiled_package_is_no_pass_once_lives_share_it(tmp_path, installed):
    shutil.copy(importlib.util.find_spec("markupsafe._speedups").origin, installed)
    source = changed(("device: Any", FIND_IT + "import acme._speedups"))
    assert play_client(tmp_path, source, EXPECT).run.verdict == "pass"
    played = play_client(tmp_path, source, KILL + EXPECT)
    assert played.run.verdict == "inconclusive"
    assert "imports acme, which has compiled code" in played.run.reasons[0]


def test_known_compiled_packages_work_in_every_life(tmp_path):
    models = """import pydantic, yaml
class Job(pydantic.BaseModel):
    n: int
assert Job(**yaml.load("n: '1'", yaml.CSafeLoader)).n == 1"""
    played = play_client(tmp_path, changed(("device: Any", models)), KILL + EXPECT, count=2)
    assert played.run.verdict == "pass", played.run.reasons


@pytest.mark.parametrize("end", ["", fault("kill", "40s", "1s")], ids=["run", "kill"])
def test_a_held_task_that_failed_is_a_crash_though_the_life_ends_suspended(tmp_path, end):
    source = f"""{SOUND}
sound_tap, kept = tap, []
async def boom(): raise KeyError("boom")
def tap(operation, body):
    sound_tap(operation, body)
    kept.append(asyncio.create_task(boom()))
"""
    played = play_client(tmp_path, source, fault("suspend", "10s", "1h") + end)
    assert played["crashed"] == 1
