"""What clients send to a job: stored once, and in each sender's order."""

import logging
import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from chaoslab_server.jobs.model import Job

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Message:
    """`id` counts from 1 within the job, and `seq` within the sender."""

    id: int
    sender: str
    seq: int
    data: str


class MessageRefused(Exception):
    """Says why, briefly enough for a WebSocket's close frame. Earlier messages are stored."""


class Messages:
    def __init__(
        self, database: sqlite3.Connection, on_message: Callable[[Job, str], None] | None
    ) -> None:
        self._database = database
        self._on_message = on_message

    def newest_id(self, job_id: str) -> int:
        rows = self._database.execute("SELECT max(id) FROM messages WHERE job_id = ?", (job_id,))
        return rows.fetchone()[0] or 0

    def received(self, job_id: str, sender: str) -> int:
        rows = self._database.execute(
            "SELECT max(seq) FROM messages WHERE job_id = ? AND sender = ?", (job_id, sender)
        )
        return rows.fetchone()[0] or 0

    def read(self, job_id: str, *, after: int, limit: int) -> list[Message]:
        rows = self._database.execute(
            "SELECT id, sender, seq, data FROM messages WHERE job_id = ? AND id > ?"
            " ORDER BY id LIMIT ?",
            (job_id, after, limit),
        )
        return [Message(*row) for row in rows]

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
            self._report(job, data)
        if refusal is not None:
            raise MessageRefused(refusal)
        return received

    def _report(self, job: Job, data: str) -> None:
        if self._on_message is None:
            return
        try:
            self._on_message(job, data)
        except Exception:
            # The message is committed, so its sender has to be told whatever the observer does.
            logger.exception("on_message failed for job %s", job.id)
