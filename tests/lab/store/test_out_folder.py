"""Earlier results stand until new ones are whole, whatever stops the command."""

import errno
import os
import resource
import shutil
import signal
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

from chaoslab.engines.sim import twice
from chaoslab.engines.sim.engine import simulate
from chaoslab.errors import CutShort, LabError, UsageError
from chaoslab.features.advise import run as advise
from chaoslab.features.advise.workload import WorkloadOptions
from chaoslab.features.hunt import run as hunt
from chaoslab.features.run import play as run
from chaoslab.plan.selection import select_runs
from chaoslab.store.manifest import NAME, Manifest
from chaoslab.store.out_folder import UNFINISHED, claim, recover
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports.history.stored import encode
from chaoslab_reports.render.outputs import Report
from lab_runs import chaoslab, fault

OLD = {"runs.json": b"old", "histories/1": b"old", "gone/2": b"old", "found.toml": b"case"}
NEW = {"runs.json": b"new", "histories/1": b"new", "charts/3": b"new"}
DROP = f"""
duration = "2m"
compare = ["naive", "default"]
devices.count = 2
{fault("nat-drop", "2s")}
[[expect]]
shown = "all"
"""


def files_in(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != NAME)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def results_in(folder):
    staged = (UNFINISHED, ".chaoslab")
    return {name: held for name, held in files_in(folder).items() if not name.startswith(staged)}


def store(folder, files):
    with claim(folder) as out:
        staging = out.stage(files, spare=["found.toml"])
        for name, content in files.items():
            staging.write(name, content)
        staging.commit()


def update(folder, files):
    with claim(folder) as out:
        out.update(files.items(), remove=["gone/2"])


@contextmanager
def failing_from(step, error):
    """Every change to the disk fails from that one on, so nothing is tidied up either."""
    steps = count()

    def failing(change):
        def attempt(*arguments, **options):
            if next(steps) >= step:
                raise error
            return change(*arguments, **options)

        return attempt

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "unlink", "mkdir", "rmdir", "write_bytes"):
            patch.setattr(Path, name, failing(getattr(Path, name)))
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.mark.parametrize("change", [store, update])
@pytest.mark.parametrize("error", [SystemExit("killed"), OSError(errno.ENOSPC, "No space")])
def test_a_change_stopped_at_any_step_leaves_the_old_or_the_new(tmp_path, change, error):
    before, after = OLD | {"mine": b"mine"}, NEW | {"found.toml": b"case", "mine": b"mine"}
    seen = []
    for step in count():
        folder = tmp_path / str(step)
        store(folder, OLD)
        (folder / "mine").write_text("mine")
        with suppress(SystemExit, LabError), failing_from(step, error):
            change(folder, NEW)
            break
        recover(folder)
        seen.append(results_in(folder))
        change(folder, NEW)
        assert files_in(folder) == after
    assert seen == [before] * seen.count(before) + [after] * seen.count(after)
    assert (seen[0], seen[-1]) == (before, after)


def test_a_signal_waits_for_the_files_to_be_in_place(tmp_path, monkeypatch):
    store(tmp_path, OLD)
    monkeypatch.setattr(Manifest, "remove", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        store(tmp_path, NEW)
    assert NEW.items() <= files_in(tmp_path).items()
    assert Manifest(tmp_path).owns("charts/3")


@pytest.mark.parametrize("kept", [0, 10, 100])
def test_a_manifest_that_was_cut_short_blocks_nothing(tmp_path, kept):
    Manifest(tmp_path).write("a", b"never arrived")
    (tmp_path / "a").unlink()
    os.truncate(tmp_path / NAME, kept)
    store(tmp_path, OLD)
    store(tmp_path, NEW)
    assert files_in(tmp_path) == NEW | {"found.toml": b"case"}


def test_a_file_that_gets_in_the_way_meanwhile_costs_neither_results(tmp_path):
    store(tmp_path, OLD)
    with claim(tmp_path) as out:
        staging = out.stage(NEW)
        for name, content in NEW.items():
            staging.write(name, content)
        (tmp_path / "histories/1").write_text("edited")
        with pytest.raises(UsageError, match="in the way"):
            staging.commit()
    assert results_in(tmp_path) == OLD | {"histories/1": b"edited"}
    assert files_in(tmp_path / UNFINISHED) == NEW


def test_a_folder_that_cannot_be_written_to_is_refused_at_once(tmp_path):
    with (
        claim(tmp_path) as out,
        failing_from(0, OSError(errno.EROFS, "Read-only file system")),
        pytest.raises(UsageError, match="Read-only file system"),
    ):
        out.require_writable(["found.toml"])


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def engine(stops_after=None):
    """Runs in this process, and is interrupted after that many runs."""

    def run_all(specs, keep, show_progress):
        for index, spec in enumerate(specs[:stops_after]):
            keep(index, encode(simulate(spec)), 0.1)
        if stops_after is not None:
            raise KeyboardInterrupt

    return run_all


def pages(text, then=None):
    """In place of the report's files, which are slow to draw."""

    def files(*_, **__):
        yield "summary.md", text
        if then:
            raise then
        yield "report.html", text

    return files


@pytest.fixture
def specs(tmp_path):
    (tmp_path / "drop.toml").write_text(DROP)
    return select_runs([str(tmp_path / "drop.toml")], [], engine="sim", seeds=[1], devices=None)


@pytest.fixture
def out(tmp_path, specs, monkeypatch, capsys):
    """A folder of whole results."""
    monkeypatch.setattr(twice, "run_all_and_compare", engine())
    monkeypatch.setattr(Report, "files", pages(b"old"))
    assert run.run_scenarios(specs, tmp_path / "out", None) == 1
    monkeypatch.setattr(Report, "files", pages(b"new"))
    capsys.readouterr()
    return tmp_path / "out"


def test_an_interrupted_run_spares_its_baseline_and_shows_its_failure(
    out, specs, monkeypatch, capsys
):
    before = files_in(out)
    monkeypatch.setattr(twice, "run_all_and_compare", engine(stops_after=1))
    with pytest.raises(CutShort) as stop:
        run.run_scenarios(specs, out, baseline=out)
    assert stop.value.status == 1
    said = capsys.readouterr()
    assert results_in(out) == before
    assert f"1 of 2 runs had finished, and are kept in {out / UNFINISHED}. The earlier" in said.err
    assert "--strategy naive" in said.out
    assert [each.verdict for each in RunFolder.open(out / UNFINISHED).assess()] == ["fail"]
    assert f"What it had finished is in {out / UNFINISHED}" in chaoslab("report", out).stderr

    monkeypatch.setattr(twice, "run_all_and_compare", engine())
    assert run.run_scenarios(specs, out, baseline=out) == 1
    assert ((out / "report.html").read_text(), (out / UNFINISHED).exists()) == ("new", False)


def test_an_interrupted_drawing_replaces_no_page(out, specs, monkeypatch, capsys):
    before = files_in(out)
    monkeypatch.setattr(Report, "files", pages(b"new", then=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        run.report_on(RunFolder.open(out))
    assert files_in(out) == before
    with pytest.raises(CutShort) as stop:
        run.run_scenarios(specs, out, None)
    assert stop.value.status == 1
    assert results_in(out) == before
    assert "--strategy naive" in capsys.readouterr().out


def test_an_interrupted_advise_spares_the_earlier_results(out, monkeypatch):
    before = files_in(out)
    monkeypatch.setattr(advise, "run_all", engine(stops_after=1))
    done = chaoslab("advise", "--devices", 1, "--app", "mobile", "--http", 2, "--out", out)
    assert done.returncode == 3
    assert before.items() < results_in(out).items()
    assert f"are kept in {out / UNFINISHED}" in done.stderr


def test_an_interrupted_hunt_keeps_the_earlier_case_and_its_own(tmp_path, monkeypatch):
    store(tmp_path, {"found.toml": b"case"})
    search = hunt.Search.run

    def interrupted(self, *arguments):
        search(self, *arguments)
        self.shrunk = None
        raise KeyboardInterrupt

    monkeypatch.setattr(hunt.Search, "run", interrupted)
    with pytest.raises(LabError, match=r"Harm was found.*unfinished\.toml"):
        hunt.hunt_for_harm("naive", None, schedules=20, seed=1, out=tmp_path)
    assert files_in(tmp_path).keys() == {"found.toml", "unfinished.toml"}
    assert (tmp_path / "found.toml").read_text() == "case"


@pytest.mark.parametrize("room", [0, 700, 50_000])
@pytest.mark.parametrize("earlier", [True, False])
def test_a_full_disk_takes_one_line_and_blocks_nothing(out, specs, monkeypatch, room, earlier):
    if not earlier:
        shutil.rmtree(out)
    before = files_in(out)
    monkeypatch.setattr(Report, "files", pages(b"new" * 20_000))
    with files_of_at_most(room):
        done = chaoslab("run", specs[0].scenario.argument, "--out", out)
    assert done.returncode != 0
    assert done.stderr.count("File too large. Make room") == 1
    assert not earlier or results_in(out) == before
    assert run.run_scenarios(specs, out, None) == 1
    assert (out / "report.html").stat().st_size == 60_000


def test_a_scenario_that_did_not_fit_is_not_in_the_way_of_the_next(tmp_path):
    with pytest.raises(LabError, match="Make room"), files_of_at_most(2):
        advise.save_as(tmp_path / "mine.toml", "whole")
    assert advise.save_as(tmp_path / "mine.toml", "whole").read_text() == "whole"


def test_a_second_command_on_one_folder_is_refused_before_it_starts(out, specs):
    before = files_in(out)
    with claim(out):
        for command in (
            lambda: run.run_scenarios(specs, out, None),
            lambda: run.report_on(RunFolder.open(out)),
            lambda: advise.advise_on(WorkloadOptions(), devices=1, seed=1, save=None, out=out),
            lambda: hunt.hunt_for_harm("naive", None, schedules=1, seed=1, out=out),
        ):
            with pytest.raises(UsageError, match="Another chaoslab command is writing to"):
                command()
    assert files_in(out) == before
