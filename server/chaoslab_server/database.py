"""The SQLite file: its format, and making sure that it is ours and ours alone."""

import sqlite3
from contextlib import closing
from pathlib import Path

APPLICATION_ID = int.from_bytes(b"CLAB")
FORMAT_VERSION = 1

_SCHEMA = (
    """CREATE TABLE jobs (
        id TEXT NOT NULL UNIQUE,
        reference TEXT,
        duration REAL NOT NULL,
        progress_events INTEGER NOT NULL,
        fail INTEGER NOT NULL,
        ended INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE INDEX unfinished_jobs ON jobs (ended) WHERE ended = 0",
    """CREATE TABLE events (
        job_id TEXT NOT NULL,
        id INTEGER NOT NULL,
        status TEXT NOT NULL,
        progress REAL NOT NULL,
        PRIMARY KEY (job_id, id)
    ) WITHOUT ROWID""",
    """CREATE TABLE keys (
        credential_hash TEXT NOT NULL,
        value TEXT NOT NULL,
        body_hash TEXT NOT NULL,
        job_id TEXT NOT NULL,
        expires_at REAL NOT NULL,
        PRIMARY KEY (credential_hash, value)
    ) WITHOUT ROWID""",
    "CREATE INDEX keys_by_expiry ON keys (expires_at)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class StoreError(Exception):
    """The file cannot be used as a job store. The message says why, and what to do."""


def open_database(path: Path | None) -> sqlite3.Connection:
    """Open or create the database, and keep it locked until it is closed."""
    if path is None:
        database = sqlite3.connect(":memory:")
        _create_tables(database)
        return database
    try:
        return _open_file(path)
    except (sqlite3.Error, OSError) as error:
        raise StoreError(_explain(path, error)) from error


def _open_file(path: Path) -> sqlite3.Connection:
    uri = path.absolute().as_uri()
    if path.exists() and not path.is_file():
        raise StoreError(f"{path} is not a file. Name a database file; it is made if missing.")
    if path.exists() and path.stat().st_size > 0:
        # Even reading may replay a journal into a stranger's file, unless it is opened immutable.
        with closing(sqlite3.connect(f"{uri}?mode=ro&immutable=1", uri=True)) as untouched:
            _check_format(untouched, path)

    database = sqlite3.connect(uri, uri=True, timeout=0)
    try:
        # The system drops this lock when the process dies, so a crash leaves none behind.
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        with database:
            database.execute("BEGIN EXCLUSIVE")
            if database.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
                _create_tables(database)
        _check_format(database, path)
        # Only now, so that the format marks are in the main file, where the first check looks.
        database.execute("PRAGMA journal_mode = WAL")
        # A 202 is a promise, and has to outlast a power cut.
        database.execute("PRAGMA synchronous = FULL")
    except BaseException:
        database.close()
        raise
    return database


def _create_tables(database: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        database.execute(statement)


def _check_format(database: sqlite3.Connection, path: Path) -> None:
    (application_id,) = database.execute("PRAGMA application_id").fetchone()
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if application_id != APPLICATION_ID:
        raise StoreError(f"{path} is not a chaoslab job store. Name another file.")
    if version != FORMAT_VERSION:
        raise StoreError(
            f"{path} has format {version}, and this chaoslab reads format {FORMAT_VERSION}. "
            "Upgrade chaoslab, or name another file."
        )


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
