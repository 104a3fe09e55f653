"""The cache of checked runs gives just what the checker would, or else is not used."""

import json
import pickle
import shutil
import zlib
from pathlib import Path

import msgspec
import pytest

import chaoslab_reports
from chaoslab.store import run_cache
from chaoslab.store.manifest import CACHE, Manifest
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history.stored import HistoryFile
from lab_runs import chaoslab

STORED = Path(__file__).parents[2] / "stored"
SAMPLES = sorted(file.parent.name for file in STORED.glob("*/runs.json"))


@pytest.fixture
def checked(monkeypatch):
    """Has even the smallest folder cached, and lists the runs that the checker gives."""
    runs = []

    def spy(*arguments, **options):
        runs.append(assess(*arguments, **options))
        return runs[-1]

    monkeypatch.setattr(run_cache, "WORTH_SAVING_BYTES", 1)
    monkeypatch.setattr(run_cache, "assess", spy)
    return runs


@pytest.fixture
def folder(tmp_path, checked):
    """Two runs with their cache, as `run` leaves them."""
    strategies = ("--strategy", "default", "--strategy", "as-advised")
    chaoslab("run", "nat-drop", *strategies, "--devices", 2, "--no-report", "--out", tmp_path / "a")
    checked.clear()
    return tmp_path / "a"


def runs_in(path, **options):
    """As text, which tells 1 from 1.0."""
    folder = RunFolder.open(path)
    runs = folder.assess(**options)
    folder.save_cache()
    return repr(runs)


def afresh(path, **options):
    (path / CACHE).unlink()
    return runs_in(path, **options)


@pytest.mark.parametrize("by_kind", [True, False])
def test_a_run_leaves_nothing_to_check_and_the_same_figures(folder, checked, by_kind):
    cached = runs_in(folder, by_kind=by_kind)
    assert not checked
    assert cached == afresh(folder, by_kind=by_kind)


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("command", [["report"], ["explain"], ["chart", "--out", "a.svg"]])
def test_an_old_folder_is_checked_once(tmp_path, checked, sample, command):
    shutil.copytree(STORED / sample, tmp_path / "a")
    index = json.loads((tmp_path / "a/runs.json").read_text())
    index.pop("baseline", None)  # whose copy is not cached
    (tmp_path / "a/runs.json").write_text(json.dumps(index))
    first = chaoslab(command[0], "a", *command[1:], cwd=tmp_path)
    assert checked
    checked.clear()
    assert chaoslab(command[0], "a", *command[1:], cwd=tmp_path).stdout == first.stdout
    assert not checked
    assert runs_in(tmp_path / "a") == afresh(tmp_path / "a")


def test_a_history_that_changed_is_checked_again(folder, checked):
    first, second = sorted((folder / "histories").iterdir())
    first.write_bytes(second.read_bytes())
    assert RunFolder.open(folder).assess()[0].metrics == assess(HistoryFile(second)).metrics
    assert len(checked) == 1


def test_any_edit_to_the_checker_has_every_run_checked_again(folder, checked, monkeypatch):
    copy = shutil.copytree(Path(chaoslab_reports.__file__).parent, folder.parent / "code")
    monkeypatch.setattr(chaoslab_reports, "__file__", str(copy / "__init__.py"))
    before = run_cache._hash_of_code()
    with (copy / "checker/metrics/times.py").open("a") as source:
        source.write("\n")
    assert run_cache._hash_of_code() != before
    monkeypatch.setattr(run_cache, "_CODE", run_cache._hash_of_code())
    runs_in(folder)
    assert len(checked) == 2


def test_a_damaged_cache_is_no_error(folder):
    whole, expected = (folder / CACHE).read_bytes(), runs_in(folder)
    for at in range(0, len(whole), len(whole) // 25):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x81]) + whole[at + 1 :]):
            (folder / CACHE).write_bytes(damaged)
            assert runs_in(folder) == expected


def test_a_cache_that_cannot_be_written_is_no_error(folder):
    expected = runs_in(folder)
    (folder / CACHE).unlink()
    (folder / CACHE).mkdir()
    assert runs_in(folder) == expected


def test_a_cache_cannot_call_a_function(folder, checked):
    class Touch:
        def __reduce__(self):
            return open, (str(folder / "touched"), "w")

    entries = msgspec.msgpack.decode((folder / CACHE).read_bytes())
    for entry in entries.values():
        entry[-1] = zlib.compress(pickle.dumps(Touch()))
    (folder / CACHE).write_bytes(msgspec.msgpack.encode(entries))
    runs_in(folder)
    assert (len(checked), (folder / "touched").exists()) == (2, False)


def test_it_goes_with_the_results(folder):
    Manifest(folder).remove_own_files()
    assert not any(folder.iterdir())


def test_small_runs_that_replace_large_ones_leave_none(folder, monkeypatch):
    monkeypatch.undo()
    assert (folder / CACHE).exists()
    chaoslab("run", "calm", "--strategy", "default", "--devices", 1, "--no-report", "--out", folder)
    assert not (folder / CACHE).exists()


def test_a_run_that_was_checked_while_others_played_is_not_checked_again(tmp_path, checked):
    chaoslab("run", "calm", "--devices", 1, "--no-report", "--out", tmp_path / "a")
    assert len(checked) == RunFolder.open(tmp_path / "a").finished > 1
