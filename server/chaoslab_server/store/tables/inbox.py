"""A provider's callbacks, from their acknowledgement until they are bridged to a job's log."""

import sqlite3
from dataclasses import dataclass

from chaoslab_server.jobs.model import Job, Status

_AWAITED = "external = 1 AND ended = 0"


@dataclass(frozen=True, slots=True)
class Callback:
    webhook_id: str
    status: Status
    progress: float


class Inbox:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(
        self,
        callback: Callback,
        *,
        now: float,
        for_job: str | None = None,
        for_provider: str | None = None,
    ) -> None:
        """Commit a callback, unless its webhook ID has been seen."""
        row = (callback.webhook_id, now, callback.status, callback.progress, for_job, for_provider)
        with self._database:
            self._database.execute(
                "INSERT INTO webhooks (id, received_at, status, progress, for_job, for_provider)"
                " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING",
                row,
            )
            if for_job is not None:
                self.hear_of(for_job, now)

    def hear_of(self, job_id: str, now: float) -> None:
        """Part of a transaction: the job's silence starts again."""
        self._database.execute("UPDATE jobs SET heard_at = ? WHERE id = ?", (now, job_id))

    def start_clocks(self, now: float) -> None:
        """For jobs from before format 4, which did not record when they were last heard of."""
        with self._database:
            self._database.execute(
                f"UPDATE jobs SET heard_at = ? WHERE {_AWAITED} AND heard_at IS NULL", (now,)
            )

    def longest_silent(self) -> tuple[str, float] | None:
        """A job's ID, and since when. One with a callback to bridge waits for us, and is not it."""
        row = self._database.execute(
            f"SELECT id, heard_at FROM jobs WHERE {_AWAITED} AND heard_at IS NOT NULL"
            " AND NOT EXISTS (SELECT 1 FROM webhooks WHERE for_job = jobs.id)"
            " ORDER BY heard_at LIMIT 1"
        ).fetchone()
        return None if row is None else (row[0], row[1])

    def next_for(self, job: Job) -> Callback | None:
        """The earliest that has yet to be bridged."""
        row = self._database.execute(
            "SELECT id, status, progress FROM webhooks WHERE for_job = ? ORDER BY position LIMIT 1",
            (job.id,),
        ).fetchone()
        return None if row is None else Callback(*row)

    def mark_bridged(self, callback: Callback) -> None:
        with self._database:
            self._database.execute(
                "UPDATE webhooks SET for_job = NULL WHERE id = ?", (callback.webhook_id,)
            )

    def claim_for(self, job: Job) -> None:
        """Part of the transaction that makes the job: callbacks that came first are now its own."""
        self._database.execute(
            "UPDATE webhooks SET for_job = ?, for_provider = NULL WHERE for_provider = ?",
            (job.id, job.provider_id),
        )

    def pass_on(self, retry: Job) -> None:
        """Part of the transaction that makes a retry: it gets all that names its dead letter."""
        self._database.execute("UPDATE jobs SET provider_id = NULL WHERE id = ?", (retry.retry_of,))
        self._database.execute(
            "UPDATE webhooks SET for_job = ? WHERE for_job = ?", (retry.id, retry.retry_of)
        )

    def close_for(self, job: Job) -> None:
        """Part of the transaction that ends the job: no callback can change it any more."""
        self._database.execute("UPDATE webhooks SET for_job = NULL WHERE for_job = ?", (job.id,))
