"""Jobs, their event logs and idempotency keys, in SQLite.

Nothing here is async. That is what makes each method atomic: no other task runs in the middle of
one, and no cancellation lands there.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chaoslab_server.database import open_database
from chaoslab_server.jobs import QUEUED, Job, JobEvent

logger = logging.getLogger(__name__)

_JOBS = "SELECT id, reference, duration, progress_events, fail FROM jobs"
_EVENTS = "SELECT id, status, progress FROM events WHERE job_id = ?"


@dataclass(frozen=True, slots=True)
class Key:
    """An idempotency key, as one credential first used it."""

    credential_hash: str
    value: str
    body_hash: str
    job_id: str
    expires_at: float


class Store:
    """What outlives the server: in the file at `path`, or in memory for None.

    `on_event` is called after each event is committed, before any subscriber hears of it.
    """

    def __init__(
        self, path: Path | None, on_event: Callable[[Job, JobEvent], None] | None = None
    ) -> None:
        self._database = open_database(path)
        self._on_event = on_event

    def close(self) -> None:
        self._database.close()

    def job(self, job_id: str) -> Job | None:
        row = self._database.execute(f"{_JOBS} WHERE id = ?", (job_id,)).fetchone()
        return None if row is None else _job(row)

    def unfinished_jobs(self) -> list[Job]:
        rows = self._database.execute(f"{_JOBS} WHERE ended = 0 ORDER BY rowid")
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

    def key(self, credential_hash: str, value: str, *, now: float) -> Key | None:
        row = self._database.execute(
            "SELECT credential_hash, value, body_hash, job_id, expires_at FROM keys"
            " WHERE credential_hash = ? AND value = ? AND expires_at > ?",
            (credential_hash, value, now),
        ).fetchone()
        return None if row is None else Key(*row)

    def add_job(self, job: Job, key: Key | None, *, now: float) -> None:
        """Commit the job, its key and its first event together."""
        with self._database:
            self._database.execute(
                "INSERT INTO jobs (id, reference, duration, progress_events, fail)"
                " VALUES (?, ?, ?, ?, ?)",
                (job.id, job.reference, job.duration, job.progress_events, job.fail),
            )
            if key is not None:
                self._database.execute("DELETE FROM keys WHERE expires_at <= ?", (now,))
                self._database.execute(
                    "INSERT INTO keys VALUES (?, ?, ?, ?, ?)",
                    (key.credential_hash, key.value, key.body_hash, key.job_id, key.expires_at),
                )
            self._insert_event(job, QUEUED)
        self._report(job, QUEUED)

    def add_event(self, job: Job, event: JobEvent) -> None:
        with self._database:
            self._insert_event(job, event)
            if event.is_end:
                self._database.execute("UPDATE jobs SET ended = 1 WHERE id = ?", (job.id,))
        self._report(job, event)

    def _insert_event(self, job: Job, event: JobEvent) -> None:
        self._database.execute(
            "INSERT INTO events VALUES (?, ?, ?, ?)",
            (job.id, event.id, event.status, event.progress),
        )

    def _report(self, job: Job, event: JobEvent) -> None:
        if self._on_event is None:
            return
        try:
            self._on_event(job, event)
        except Exception:
            # The event is committed, so the job has to go on whatever its observer does.
            logger.exception("on_event failed for event %d of job %s", event.id, job.id)


def _job(row: tuple[Any, ...]) -> Job:
    job_id, reference, duration, progress_events, fail = row
    return Job(job_id, reference, duration, progress_events, bool(fail))
