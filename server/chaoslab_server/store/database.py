"""The SQLite file: making sure that it is ours, ours alone, and of a format that we read."""

import logging
import os
import sqlite3
import stat
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import trio

from chaoslab_server.store.schema import APPLICATION_ID, FORMAT_VERSION, NEW_QUEUE_NAME, migrate

logger = logging.getLogger(__name__)

_WRITE_RETRY_SECONDS = 1
_SIDE_FILES = ("-wal", "-shm", "-journal")

Written = TypeVar("Written")


class StoreError(Exception):
    """The file cannot be used as a job store. The message says why, and what to do."""


def open_database(path: Path | None) -> sqlite3.Connection:
    """Open, create or migrate the database, and keep it locked until it is closed."""
    if path is None:
        database = sqlite3.connect(":memory:")
        _blank_database().backup(database)
        with database:
            database.execute(f"UPDATE queue SET name = {NEW_QUEUE_NAME}")
        return database
    try:
        return _open_file(path)
    except (sqlite3.Error, OSError) as error:
        raise StoreError(_explain(path, error)) from error


async def keep_trying(write: Callable[[], Written]) -> Written:
    """Retry a write that no caller can be asked to repeat. So a full disk ends no job."""
    while True:
        try:
            return write()
        except sqlite3.OperationalError as error:
            logger.error("Cannot write to the job store yet: %s", error)
            await trio.sleep(_WRITE_RETRY_SECONDS)


@cache
def _blank_database() -> sqlite3.Connection:
    """What a database in memory starts as. To copy it is far quicker than to take every step."""
    database = sqlite3.connect(":memory:", check_same_thread=False)
    with database:
        migrate(database, 0)
    return database


def _open_file(path: Path) -> sqlite3.Connection:
    if path.exists() and not path.is_file():
        raise StoreError(f"{path} is not a file. Name a database file; it is made if missing.")
    if path.exists() and path.stat().st_size > 0:
        _check_without_writing(path)
    _make_private(path)

    database = sqlite3.connect(path.absolute().as_uri(), uri=True, timeout=0)
    try:
        # The system drops this lock when the process dies, so a crash leaves none behind.
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        # A 202 is a promise, and has to outlast a power cut.
        database.execute("PRAGMA synchronous = FULL")
        with database:
            database.execute("BEGIN EXCLUSIVE")
            is_new = database.execute("SELECT 1 FROM sqlite_master").fetchone() is None
            version = 0 if is_new else _check_format(database, path)
            if version < FORMAT_VERSION:
                migrate(database, version)
        # In this order, so that the format marks are in the main file, where any release looks.
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA wal_checkpoint")
    except BaseException:
        database.close()
        raise
    return database


def _make_private(path: Path) -> None:
    """Keep other users out, since it holds tokens. New side files get the main file's mode."""
    main_file = Path(os.path.realpath(path))
    # Only a new file is opened: closing one drops every lock that this process has on it.
    with suppress(FileExistsError):
        main_file.touch(0o600, exist_ok=False)
    for file in (main_file, *(Path(f"{main_file}{suffix}") for suffix in _SIDE_FILES)):
        try:
            if (mode := stat.S_IMODE(file.stat().st_mode)) & 0o077:
                file.chmod(mode & 0o700)
        except FileNotFoundError:
            continue
        except PermissionError as error:
            raise StoreError(
                f"{file} holds tokens, other users can open it, and its mode cannot be changed: "
                f"{error.strerror}. Serve it as its owner, or name another file."
            ) from error


def _check_without_writing(path: Path) -> None:
    uri = path.absolute().as_uri()
    # Even reading may replay a journal into a stranger's file, unless it is opened immutable.
    with closing(sqlite3.connect(f"{uri}?mode=ro&immutable=1", uri=True)) as main_file:
        # A crash in mid-checkpoint leaves the file shorter than its header says, until the log is
        # replayed. This has SQLite read the header all the same.
        main_file.execute("PRAGMA writable_schema = ON")
        _check_format(main_file, path)

    # A newer server that crashed may have left its version in the write-ahead log alone.
    log, log_index = (Path(f"{path.resolve()}-{suffix}") for suffix in ("wal", "shm"))
    if log.exists():
        had_index = log_index.exists()
        try:
            with closing(sqlite3.connect(f"{uri}?mode=ro", uri=True, timeout=0)) as with_log:
                _check_format(with_log, path)
        finally:
            if not had_index:
                log_index.unlink(missing_ok=True)  # a reader makes it, and cannot remove it


def _check_format(database: sqlite3.Connection, path: Path) -> int:
    (application_id,) = database.execute("PRAGMA application_id").fetchone()
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if application_id != APPLICATION_ID:
        raise StoreError(f"{path} is not a chaoslab job store. Name another file.")
    if not 1 <= version <= FORMAT_VERSION:
        raise StoreError(
            f"{path} has format {version}, and this chaoslab reads formats 1 to {FORMAT_VERSION}. "
            "Upgrade chaoslab, or name another file."
        )
    return version


def _explain(path: Path, error: sqlite3.Error | OSError) -> str:
    match getattr(error, "sqlite_errorcode", None):
        case sqlite3.SQLITE_BUSY:
            return f"{path} is in use by another server. Stop that one, or name another file."
        case sqlite3.SQLITE_NOTADB:
            return f"{path} is not a SQLite database. Name another file."
        case sqlite3.SQLITE_CORRUPT:
            return f"{path} is damaged. Restore it from a backup, or name another file."
        case _:
            return f"Cannot open {path}: {error}. Check that its folder exists and is writable."
