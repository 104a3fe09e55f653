"""The store's other tables: failed attempts, checkpoints, callbacks and messages."""

import logging
import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass
from typing import Literal, TypeVar

from chaoslab_server.model import Job, JobStatus
from chaoslab_server.saga import Checkpoint, LastAttempt, Place, StepFailure

logger = logging.getLogger(__name__)

_AWAITED = "external = 1 AND ended = 0"

Committed = TypeVar("Committed")


@dataclass
class _Table:
    _database: sqlite3.Connection


@dataclass(frozen=True, slots=True)
class FailedAttempt:
    """An attempt at a step that crashed or timed out."""

    attempt: int
    reason: Literal["crash", "timeout"]  # never the exception's words, which are not for the caller
    at: float
    newest_event: int  # the ID of the job's newest event at the time


class FailureTable(_Table):
    """Failed attempts, and the dead letters: jobs that ran out of attempts."""

    def newest(self, job_id: str) -> FailedAttempt | None:
        row = self._database.execute(
            "SELECT attempt, reason, at, newest_event FROM failures WHERE job_id = ?"
            " ORDER BY attempt DESC LIMIT 1",
            (job_id,),
        ).fetchone()
        return None if row is None else FailedAttempt(*row)

    def is_dead_letter(self, job_id: str) -> bool:
        rows = self._database.execute("SELECT 1 FROM dead_letters WHERE job_id = ?", (job_id,))
        return rows.fetchone() is not None

    def add(self, job: Job, failure: FailedAttempt) -> None:
        with self._database:
            self._insert(job, failure)

    def give_up_on(self, job: Job, failure: FailedAttempt) -> None:
        """Make the job a dead letter, inside the transaction that ends it."""
        self._insert(job, failure)
        self._database.execute(
            "INSERT INTO dead_letters (job_id, owner) VALUES (?, ?)", (job.id, job.owner)
        )

    def _insert(self, job: Job, failure: FailedAttempt) -> None:
        self._database.execute(
            "INSERT INTO failures VALUES (?, ?, ?, ?, ?)", (job.id, *astuple(failure))
        )


class CheckpointTable(_Table):
    """How far jobs have come: the pool's of many steps, and those of a back end that asks."""

    def of(self, job: Job) -> Checkpoint:
        place = self.place_of(job) if job.multi_step else None
        return place.checkpoint if place else Checkpoint()

    def save(self, job: Job, checkpoint: Checkpoint) -> None:
        self.save_place(job, Place(checkpoint))

    def place_of(self, job: Job) -> Place | None:
        rows = self._database.execute("SELECT * FROM checkpoints WHERE job_id = ?", (job.id,))
        if (row := rows.fetchone()) is None:
            return None
        failure = None if row[2] is None else StepFailure(*row[2:5])
        return Place(Checkpoint(row[1], failure), LastAttempt(*row[5:]))

    def save_place(self, job: Job, place: Place) -> None:
        """Commit it, and forget failed attempts, so that the next step has all of its own."""
        checkpoint = place.checkpoint
        failure = astuple(checkpoint.failure) if checkpoint.failure else (None, None, None)
        # The first place only says that the job was handed over, and can come after the second.
        clash = "IGNORE" if place == Place() else "REPLACE"
        with self._database:
            self._database.execute("DELETE FROM failures WHERE job_id = ?", (job.id,))
            self._database.execute(
                f"INSERT OR {clash} INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?)",
                (job.id, checkpoint.done, *failure, *astuple(place.last)),
            )

    def close_for(self, job: Job) -> None:
        """Forget the job's checkpoint and failed attempts, inside the transaction that ends it."""
        self._database.execute("DELETE FROM failures WHERE job_id = ?", (job.id,))
        self._database.execute("DELETE FROM checkpoints WHERE job_id = ?", (job.id,))


@dataclass(frozen=True, slots=True)
class Callback:
    """What a provider said of a job in one webhook."""

    webhook_id: str
    status: JobStatus
    progress: float


class CallbackTable(_Table):
    """Providers' callbacks, from their acknowledgement until they are applied to a job's log."""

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
        """Count the job's silence from `now`, inside the caller's transaction."""
        self._database.execute("UPDATE jobs SET heard_at = ? WHERE id = ?", (now, job_id))

    def start_clocks(self, now: float) -> None:
        """Count silence from `now` for jobs from before format 4, which did not record it."""
        with self._database:
            self._database.execute(
                f"UPDATE jobs SET heard_at = ? WHERE {_AWAITED} AND heard_at IS NULL", (now,)
            )

    def longest_silent(self) -> tuple[str, float] | None:
        """The job that is silent longest, and since when. One with a callback waiting is not."""
        row = self._database.execute(
            f"SELECT id, heard_at FROM jobs WHERE {_AWAITED} AND heard_at IS NOT NULL"
            " AND NOT EXISTS (SELECT 1 FROM webhooks WHERE for_job = jobs.id)"
            " ORDER BY heard_at LIMIT 1"
        ).fetchone()
        return None if row is None else (row[0], row[1])

    def next_for(self, job: Job) -> Callback | None:
        """The job's earliest callback that has yet to be applied."""
        row = self._database.execute(
            "SELECT id, status, progress FROM webhooks WHERE for_job = ? ORDER BY position LIMIT 1",
            (job.id,),
        ).fetchone()
        return None if row is None else Callback(*row)

    def mark_applied(self, callback: Callback) -> None:
        with self._database:
            self._database.execute(
                "UPDATE webhooks SET for_job = NULL WHERE id = ?", (callback.webhook_id,)
            )

    def claim_for(self, job: Job) -> None:
        """Give a job the callbacks that came before it, inside the transaction that makes it."""
        self._database.execute(
            "UPDATE webhooks SET for_job = ?, for_provider = NULL WHERE for_provider = ?",
            (job.id, job.provider_id),
        )

    def pass_on(self, retry: Job) -> None:
        """Give a retry all that names its dead letter, inside the transaction that makes it."""
        self._database.execute("UPDATE jobs SET provider_id = NULL WHERE id = ?", (retry.retry_of,))
        self._database.execute(
            "UPDATE webhooks SET for_job = ? WHERE for_job = ?", (retry.id, retry.retry_of)
        )

    def close_for(self, job: Job) -> None:
        """Drop the job's waiting callbacks, inside the transaction that ends it."""
        self._database.execute("UPDATE webhooks SET for_job = NULL WHERE for_job = ?", (job.id,))


@dataclass(frozen=True, slots=True)
class StoredMessage:
    """A client's message to a job. `id` counts from 1 in the job, and `seq` in the sender."""

    id: int
    sender: str
    seq: int
    data: str


class MessageRefused(Exception):
    """A message was not stored, though earlier ones are. Its text fits a WebSocket close frame."""


@dataclass
class MessageTable(_Table):
    """What clients send to a job: stored once, and in each sender's order."""

    _on_message: Callable[[Job, str], None] | None

    def newest_id(self, job_id: str) -> int:
        rows = self._database.execute("SELECT max(id) FROM messages WHERE job_id = ?", (job_id,))
        return rows.fetchone()[0] or 0

    def received(self, job_id: str, sender: str) -> int:
        rows = self._database.execute(
            "SELECT max(seq) FROM messages WHERE job_id = ? AND sender = ?", (job_id, sender)
        )
        return rows.fetchone()[0] or 0

    def read(self, job_id: str, *, after: int, limit: int) -> list[StoredMessage]:
        rows = self._database.execute(
            "SELECT id, sender, seq, data FROM messages WHERE job_id = ? AND id > ?"
            " ORDER BY id LIMIT ?",
            (job_id, after, limit),
        )
        return [StoredMessage(*row) for row in rows]

    def add(self, job: Job, sender: str, sent: Iterable[tuple[int, str]], *, most: int) -> int:
        """Commit each new (seq, data) in turn, and give the sender's highest seq."""
        if self._database.execute("SELECT cleared FROM jobs WHERE id = ?", (job.id,)).fetchone()[0]:
            # With the record gone, a repeat could not be told from a new message.
            raise MessageRefused("This job ended too long ago to take messages. Start a new job.")
        received, newest_id = self.received(job.id, sender), self.newest_id(job.id)
        stored: list[str] = []
        refusal = None
        with self._database:
            for seq, data in sent:
                if seq <= received:
                    continue
                if seq > received + 1:
                    refusal = f"Expected seq {received + 1}, not {seq}. Send again from there."
                    break
                if newest_id >= most:
                    refusal = f"A job takes at most {most} messages, and this one has them all."
                    break
                received, newest_id = seq, newest_id + 1
                self._database.execute(
                    "INSERT INTO messages VALUES (?, ?, ?, ?, ?)",
                    (job.id, newest_id, sender, seq, data),
                )
                stored.append(data)
        for data in stored:
            notify(self._on_message, "on_message", job, data)
        if refusal is not None:
            raise MessageRefused(refusal)
        return received


def notify(
    observer: Callable[[Job, Committed], None] | None, name: str, job: Job, what: Committed
) -> None:
    """Tell an observer of a commit. That stands, so the job goes on whatever the observer does."""
    try:
        if observer is not None:
            observer(job, what)
    except Exception:
        logger.exception("%s failed for job %s", name, job.id)
