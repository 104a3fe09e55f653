"""The file: what it keeps, and which files it refuses."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import trio

from chaoslab_server import Job, Store, StoreError
from chaoslab_server.store import schema
from server.wire import running

FORMAT_1 = (Path(__file__).parents[1] / "stored" / "database-format-1.sql").read_text()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def modes(folder):
    return {path.name: path.stat().st_mode & 0o777 for path in folder.iterdir()}


def assert_refused_untouched(path, reason):
    before = contents(path.parent), modes(path.parent)
    with pytest.raises(StoreError, match=reason) as refusal:
        Store(path)
    assert str(path) in str(refusal.value)
    assert (contents(path.parent), modes(path.parent)) == before


async def test_jobs_and_keys_outlive_the_process_but_no_credential_is_kept(
    tmp_path, autojump_clock
):
    live, crashed = tmp_path / "live", tmp_path / "crashed"
    live.mkdir()
    name = "jobs #1?%.db"
    headers = {"Idempotency-Key": "k", "Authorization": "Bearer sesame"}
    with closing(Store(live / name)) as store:
        async with running(store) as client:
            await client.start_job(duration=0)
            await client.post({}, headers)
            await trio.sleep(2)
        shutil.copytree(live, crashed)
    assert not any(b"sesame" in data for data in contents(crashed).values())
    with closing(Store(crashed / name)) as store:
        assert [job.id for job in store.unfinished_jobs()] == ["job2"]
        async with running(store) as client:
            end = (await client.post({}, headers, to="/jobs/sync")).json
    assert (end["id"], end["status"]) == ("job2", "completed")


def test_an_empty_file_becomes_a_store_of_format_5(tmp_path):
    path = tmp_path / "jobs.db"
    path.touch()
    Store(path).close()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (5,)
        assert database.execute("PRAGMA application_id").fetchone() == (0x434C4142,)


def test_a_newer_format_is_refused(tmp_path):
    path = tmp_path / "jobs.db"
    Store(path).close()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 6")
    assert_refused_untouched(path, "has format 6")


def test_a_newer_format_that_a_crash_left_in_the_log_is_refused(tmp_path):
    live, crashed = tmp_path / "live", tmp_path / "crashed"
    live.mkdir()
    with closing(Store(live / "jobs.db")) as store:
        store._database.execute("PRAGMA user_version = 6")
        shutil.copytree(live, crashed)
    assert int.from_bytes((crashed / "jobs.db").read_bytes()[60:64]) == 5
    assert_refused_untouched(crashed / "jobs.db", "has format 6")


async def test_a_crash_in_mid_checkpoint_loses_nothing(tmp_path, autojump_clock):
    live, crashed = tmp_path / "live", tmp_path / "crashed"
    live.mkdir()
    with closing(Store(live / "jobs.db")) as store:
        async with running(store) as client:
            await client.start_job(reference="x" * 50_000)
        shutil.copytree(live, crashed)
    # A checkpoint writes the first page first, and its header counts pages that are yet to come.
    with (crashed / "jobs.db").open("r+b") as file:
        file.write((live / "jobs.db").read_bytes()[:4096])
    with closing(Store(crashed / "jobs.db")) as store:
        assert len(store.job("job1").reference) == 50_000


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_migration_happens_whole_or_not_at_all(tmp_path, monkeypatch, journal):
    def dump():
        with closing(sqlite3.connect(path)) as database:
            return [*database.iterdump(), *database.execute("PRAGMA user_version")]

    path = tmp_path / "jobs.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"{FORMAT_1} PRAGMA journal_mode = {journal};")
    before = dump()
    *earlier, last = schema._FORMATS
    monkeypatch.setattr(schema, "_FORMATS", (*earlier, (*last, "a last step that fails")))
    with pytest.raises(StoreError):
        Store(path)
    assert dump() == before
    monkeypatch.undo()
    with closing(Store(path)):
        # In the main file already, where an older release looks before it touches anything.
        assert int.from_bytes(path.read_bytes()[60:64]) == 5


def test_a_migration_that_is_killed_is_done_again(tmp_path):
    path = tmp_path / "jobs.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"{FORMAT_1} PRAGMA journal_mode = WAL;")
    program = """if True:
        import pathlib, signal, sys
        from chaoslab_server import Store
        from chaoslab_server.store import database, schema

        def migrate_and_die(connection, version):
            connection.execute("PRAGMA cache_size = 1")  # so that unfinished work reaches the disk
            schema.migrate(connection, version)
            signal.raise_signal(signal.SIGKILL)

        database.migrate = migrate_and_die
        Store(pathlib.Path(sys.argv[1]))
    """
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == -signal.SIGKILL
    assert path.with_name("jobs.db-wal").stat().st_size > 0
    with closing(Store(path)) as store:
        assert [job.reference for job in store.unfinished_jobs()] == ["running"]


@pytest.mark.parametrize("text", ["x", "my notes\n", "my notes\n" * 1000])
def test_a_file_that_is_no_database_is_refused(tmp_path, text):
    path = tmp_path / "notes.txt"
    path.write_text(text)
    assert_refused_untouched(path, "is not a")


def test_a_damaged_store_is_refused(tmp_path):
    path = tmp_path / "jobs.db"
    Store(path).close()
    path.write_bytes(path.read_bytes()[:5000])
    assert_refused_untouched(path, "is damaged")


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_another_programs_database_is_refused(tmp_path, journal):
    live, crashed = tmp_path / "live", tmp_path / "crashed"
    live.mkdir()
    with closing(sqlite3.connect(live / "theirs.db")) as database:
        database.executescript(
            f"PRAGMA journal_mode = {journal}; PRAGMA user_version = 1; CREATE TABLE jobs (id)"
        )
        # Copied while open, so that there is a log which an ordinary open would replay.
        shutil.copytree(live, crashed)
    assert_refused_untouched(crashed / "theirs.db", "not a chaoslab job store")


def test_a_folder_or_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(StoreError, match="is not a file"):
        Store(tmp_path)
    with pytest.raises(StoreError, match="Check that its folder exists"):
        Store(tmp_path / "missing" / "jobs.db")


def test_a_file_has_one_server_at_a_time(tmp_path):
    path = tmp_path / "jobs.db"
    program = "import sys, pathlib, chaoslab_server as s; s.Store(pathlib.Path(sys.argv[1]))"
    for _ in ("new", "reopened"):
        with closing(Store(path)):
            with pytest.raises(StoreError, match="in use by another server"):
                Store(path)
            # After that refusal, too: closing a file can drop all of a process's locks on it.
            other = subprocess.run([sys.executable, "-c", program, path], capture_output=True)
            assert b"in use by another server" in other.stderr


@pytest.mark.parametrize("linked", [False, True])
def test_the_file_and_its_side_files_are_their_owners_alone(tmp_path, linked, request):
    umask = os.umask(0)
    request.addfinalizer(lambda: os.umask(umask))
    live, crashed = tmp_path / "live", tmp_path / "crashed"

    def opened(folder):
        if not linked:
            return closing(Store(folder / "jobs.db"))
        folder.with_suffix(".db").symlink_to(folder / "jobs.db")
        return closing(Store(folder.with_suffix(".db")))

    live.mkdir()
    with opened(live) as store:
        with store._database:
            store._database.execute("UPDATE queue SET name = 'in the log'")
        assert modes(live) == {"jobs.db": 0o600, "jobs.db-wal": 0o600}
        shutil.copytree(live, crashed)
    (crashed / "jobs.db-shm").touch()
    for path in crashed.iterdir():
        path.chmod(0o664)
    with opened(crashed) as store:
        assert modes(crashed) == {"jobs.db": 0o600, "jobs.db-wal": 0o600, "jobs.db-shm": 0o600}
        assert store.queue_name() == "in the log"


def test_a_file_that_cannot_be_made_private_is_refused(tmp_path, monkeypatch):
    def not_ours(*_):
        raise PermissionError(1, "Operation not permitted")

    Store(path := tmp_path / "jobs.db").close()
    path.chmod(0o666)
    monkeypatch.setattr(Path, "chmod", not_ours)
    assert_refused_untouched(path, "Serve it as its owner")


def test_stores_in_memory_share_neither_jobs_nor_a_queue():
    one, other = Store(None), Store(None)
    one.add_job(Job("job", None, 1, 0, False), None)
    assert (other.job("job"), Store(None).job("job")) == (None, None)
    assert one.queue_name() != other.queue_name()
