"""Jobs, their event logs and idempotency keys, in SQLite. The other tables hang off the store.

Nothing here is async. That is what makes each method atomic: no other task runs in the middle of
one, and no cancellation lands there.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from operator import attrgetter
from pathlib import Path
from typing import Any

from chaoslab_server.default_backend import POOL
from chaoslab_server.model import QUEUED, Job, JobEvent
from chaoslab_server.store.database import open_database
from chaoslab_server.store.expiry import Expiry
from chaoslab_server.store.tables import (
    CallbackTable,
    CheckpointTable,
    FailedAttempt,
    FailureTable,
    MessageTable,
    notify,
)

_COLUMNS = [field.name for field in fields(Job)]
_row_of = attrgetter(*_COLUMNS)
_ADD_JOB = f"INSERT INTO jobs ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' for _ in _COLUMNS)})"
_JOBS = f"SELECT {', '.join(_COLUMNS)} FROM jobs"
_FLAGS = [column for column, field in enumerate(fields(Job)) if field.type is bool]
_OWNED = (("jobs", "owner"), ("dead_letters", "owner"), ("keys", "credential_hash"))
_EVENTS = "SELECT id, status, progress FROM events WHERE job_id = ?"


@dataclass(frozen=True, slots=True)
class IdempotencyKey:
    """An idempotency key, as one credential first used it."""

    credential_hash: str
    value: str
    body_hash: str
    job_id: str
    expires_at: float
    # Whether its owner is an account, which outlasts a change of credential.
    stable: bool = False


_row_of_key = attrgetter(*(field.name for field in fields(IdempotencyKey)))


class Store:
    """The server's database: in the file at `path`, or in memory for None.

    `on_event` is called after each event is committed, before any subscriber hears of it, and
    `on_message` after each message is, before its sender does.
    """

    def __init__(
        self,
        path: Path | None,
        on_event: Callable[[Job, JobEvent], None] | None = None,
        on_message: Callable[[Job, str], None] | None = None,
    ) -> None:
        self._database = open_database(path)
        self._on_event = on_event
        self.failures = FailureTable(self._database)
        self.checkpoints = CheckpointTable(self._database)
        self.callbacks = CallbackTable(self._database)
        self.messages = MessageTable(self._database, on_message)
        self.expiry = Expiry(self._database)

    def close(self) -> None:
        self._database.close()

    def job(self, job_id: str) -> Job | None:
        return self._job_where("id = ?", job_id)

    def job_of_provider(self, provider_id: str) -> Job | None:
        return self._job_where("provider_id = ?", provider_id)

    def retry_of(self, job_id: str) -> Job | None:
        return self._job_where("retry_of = ?", job_id)

    def unfinished_jobs(self) -> list[Job]:
        rows = self._database.execute(f"{_JOBS} WHERE ended = 0 ORDER BY rowid")
        return [_job(row) for row in rows]

    def outbox(self, *, after: int, limit: int) -> dict[int, Job]:
        """Unfinished jobs that are not the pool's, by their position in order of acceptance."""
        rows = self._database.execute(
            f"SELECT rowid, {', '.join(_COLUMNS)} FROM jobs"
            " WHERE ended = 0 AND backend != ? AND rowid > ? ORDER BY rowid LIMIT ?",
            (POOL, after, limit),
        )
        return {row[0]: _job(row[1:]) for row in rows}

    def id_at(self, position: int) -> str | None:
        """The ID of the job that has this position in the outbox, or had it."""
        row = self._database.execute("SELECT id FROM jobs WHERE rowid = ?", (position,)).fetchone()
        return None if row is None else str(row[0])

    def queue_name(self) -> str:
        """The name of this database's own queue in a back end."""
        return str(self._database.execute("SELECT name FROM queue").fetchone()[0])

    def jobs_with_reference(self, owner: str, reference: str, *, limit: int) -> list[Job]:
        """An owner's jobs with this reference, newest first."""
        rows = self._database.execute(
            f"{_JOBS} WHERE owner = ? AND reference = ? ORDER BY rowid DESC LIMIT ?",
            (owner, reference, limit),
        )
        return [_job(row) for row in rows]

    def dead_letters(self, owner: str, *, after: str | None, limit: int) -> list[Job]:
        """An owner's dead letters in the order in which they died, from the one after `after`."""
        rows = self._database.execute(
            f"{_JOBS.replace('owner', 'jobs.owner')} JOIN dead_letters ON job_id = id"
            " WHERE dead_letters.owner = ?"
            " AND position > coalesce((SELECT position FROM dead_letters WHERE job_id = ?), 0)"
            " ORDER BY position LIMIT ?",
            (owner, after, limit),
        )
        return [_job(row) for row in rows]

    def newest_event(self, job_id: str) -> JobEvent:
        """The last event of a job that exists; every job has at least one."""
        rows = self._database.execute(f"{_EVENTS} ORDER BY id DESC LIMIT 1", (job_id,))
        return JobEvent(*rows.fetchone())

    def events(self, job_id: str, *, after: int, limit: int) -> list[JobEvent]:
        rows = self._database.execute(
            f"{_EVENTS} AND id > ? ORDER BY id LIMIT ?", (job_id, after, limit)
        )
        return [JobEvent(*row) for row in rows]

    def key(self, credential_hash: str, value: str, *, now: float) -> IdempotencyKey | None:
        row = self._database.execute(
            "SELECT credential_hash, value, body_hash, job_id, expires_at, stable FROM keys"
            " WHERE credential_hash = ? AND value = ? AND expires_at > ?",
            (credential_hash, value, now),
        ).fetchone()
        return None if row is None else IdempotencyKey(*row)

    def key_may_be_ones_own(self, value: str, *, stable: bool, now: float) -> bool:
        """Whether an owner has the key who could be the caller, under another credential.

        Only two stable accounts are known to be different callers.
        """
        rows = self._database.execute(
            "SELECT 1 FROM keys WHERE value = ? AND stable <= ? AND expires_at > ? LIMIT 1",
            (value, not stable, now),
        )
        return rows.fetchone() is not None

    def rename_owner(self, old: str, new: str) -> None:
        """Give all that `old` owns to `new`. Where both have one key, that of `new` stands."""
        if not self._database.execute("SELECT 1 FROM jobs WHERE owner = ?", (old,)).fetchone():
            return
        with self._database:
            for table, column in _OWNED:
                self._database.execute(
                    f"UPDATE OR IGNORE {table} SET {column} = ? WHERE {column} = ?", (new, old)
                )

    def add_job(self, job: Job, key: IdempotencyKey | None) -> None:
        """Commit the job, its key, its first event and its claim on early callbacks together."""
        with self._database:
            if job.external and job.retry_of is not None:
                self.callbacks.pass_on(job)
            self._database.execute(_ADD_JOB, _row_of(job))
            if key is not None:
                # It replaces only an expired key, which has not been cleared yet.
                self._database.execute(
                    "INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?, ?, ?)", _row_of_key(key)
                )
            if job.provider_id is not None:
                self.callbacks.claim_for(job)
            self._insert_event(job, QUEUED)
        notify(self._on_event, "on_event", job, QUEUED)

    def add_event(
        self, job: Job, event: JobEvent, *, now: float, last_failure: FailedAttempt | None = None
    ) -> None:
        """Commit an event. With `last_failure`, the job becomes a dead letter in that commit."""
        with self._database:
            self._insert_event(job, event)
            if event.is_end:
                self._database.execute(
                    "UPDATE jobs SET ended = 1, ended_at = ? WHERE id = ?", (now, job.id)
                )
                if job.external:
                    self.callbacks.close_for(job)
                if job.multi_step or job.backend != POOL:
                    self.checkpoints.close_for(job)
            elif job.external:
                self.callbacks.hear_of(job.id, now)
            if last_failure is not None:
                self.failures.give_up_on(job, last_failure)
        notify(self._on_event, "on_event", job, event)

    def _job_where(self, condition: str, value: str) -> Job | None:
        row = self._database.execute(f"{_JOBS} WHERE {condition}", (value,)).fetchone()
        return None if row is None else _job(row)

    def _insert_event(self, job: Job, event: JobEvent) -> None:
        self._database.execute(
            "INSERT INTO events VALUES (?, ?, ?, ?)",
            (job.id, event.id, event.status, event.progress),
        )


def _job(row: tuple[Any, ...]) -> Job:
    values = list(row)
    for column in _FLAGS:
        values[column] = bool(values[column])
    return Job(*values)
