"""The database's formats, each as the steps from the one before.

A new file takes every step too, so that it cannot differ from a migrated one.
"""

import sqlite3

APPLICATION_ID = int.from_bytes(b"CLAB")
NEW_QUEUE_NAME = "'chaoslab-' || lower(hex(randomblob(8)))"

_FORMAT_1 = (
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
)

_FORMAT_2 = (
    "ALTER TABLE jobs ADD COLUMN poison TEXT",
    "ALTER TABLE jobs ADD COLUMN fail_attempts INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE jobs ADD COLUMN external INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE jobs ADD COLUMN provider_id TEXT",
    "ALTER TABLE jobs ADD COLUMN owner TEXT",
    "ALTER TABLE jobs ADD COLUMN token TEXT",
    "ALTER TABLE jobs ADD COLUMN retry_of TEXT",
    "ALTER TABLE jobs ADD COLUMN ended_at REAL",
    # 0 while the job's history is whole, 1 once clearing it has begun, 2 when that is done.
    "ALTER TABLE jobs ADD COLUMN cleared INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX jobs_by_reference ON jobs (owner, reference) WHERE owner IS NOT NULL",
    "CREATE UNIQUE INDEX jobs_by_provider ON jobs (provider_id) WHERE provider_id IS NOT NULL",
    "CREATE UNIQUE INDEX retries ON jobs (retry_of) WHERE retry_of IS NOT NULL",
    "CREATE INDEX jobs_to_clear ON jobs (ended_at) WHERE ended = 1 AND cleared < 2",
    """CREATE TABLE failures (
        job_id TEXT NOT NULL,
        attempt INTEGER NOT NULL,
        reason TEXT NOT NULL,
        at REAL NOT NULL,
        newest_event INTEGER NOT NULL,
        PRIMARY KEY (job_id, attempt)
    ) WITHOUT ROWID""",
    """CREATE TABLE dead_letters (
        position INTEGER PRIMARY KEY,
        job_id TEXT NOT NULL UNIQUE,
        owner TEXT
    )""",
    "CREATE INDEX dead_letters_by_owner ON dead_letters (owner)",
    # A callback waits to be applied to `for_job`, or for a job with the ID `for_provider`.
    # With neither it is dealt with, and is kept only so that a repeat is known as one.
    """CREATE TABLE webhooks (
        position INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        received_at REAL NOT NULL,
        status TEXT NOT NULL,
        progress REAL NOT NULL,
        for_job TEXT,
        for_provider TEXT
    )""",
    "CREATE INDEX webhooks_by_job ON webhooks (for_job) WHERE for_job IS NOT NULL",
    "CREATE INDEX webhooks_by_provider ON webhooks (for_provider) WHERE for_provider IS NOT NULL",
    "CREATE INDEX webhooks_to_clear ON webhooks (received_at) WHERE for_job IS NULL",
    """CREATE TABLE messages (
        job_id TEXT NOT NULL,
        id INTEGER NOT NULL,
        sender TEXT NOT NULL,
        seq INTEGER NOT NULL,
        data TEXT NOT NULL,
        PRIMARY KEY (job_id, id),
        UNIQUE (job_id, sender, seq)
    )""",
)

_FORMAT_3 = (
    "ALTER TABLE jobs ADD COLUMN multi_step INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE jobs ADD COLUMN fail_step TEXT",
    "ALTER TABLE jobs ADD COLUMN backend TEXT NOT NULL DEFAULT 'pool'",
    # The last three columns are the step that failed for good, if one has.
    """CREATE TABLE checkpoints (
        job_id TEXT PRIMARY KEY,
        done INTEGER NOT NULL,
        position INTEGER,
        cause TEXT,
        attempts INTEGER
    ) WITHOUT ROWID""",
    # Servers that share a back end must not take each other's jobs.
    "CREATE TABLE queue (name TEXT NOT NULL)",
    f"INSERT INTO queue VALUES ({NEW_QUEUE_NAME})",
)

_FORMAT_4 = (
    # 1 if the key's owner is an account, which outlasts a change of credential.
    "ALTER TABLE keys ADD COLUMN stable INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX keys_by_value ON keys (value, stable, expires_at)",
    # When an external job began, or last had a callback.
    "ALTER TABLE jobs ADD COLUMN heard_at REAL",
    "CREATE INDEX jobs_by_silence ON jobs (heard_at) WHERE external = 1 AND ended = 0",
)

_FORMAT_5 = (
    # The newest attempt at the next step, of a job whose back end cannot keep that.
    "ALTER TABLE checkpoints ADD COLUMN last_attempt INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE checkpoints ADD COLUMN running_since REAL",
)

_FORMATS = (_FORMAT_1, _FORMAT_2, _FORMAT_3, _FORMAT_4, _FORMAT_5)
FORMAT_VERSION = len(_FORMATS)


def migrate(database: sqlite3.Connection, version: int) -> None:
    """Bring it up from `version`, 0 for an empty database, inside the caller's transaction."""
    for steps in _FORMATS[version:]:
        for statement in steps:
            database.execute(statement)
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
