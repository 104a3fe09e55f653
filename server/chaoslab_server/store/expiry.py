"""Deletes old keys, events, messages and webhooks. A job's row and its end event always stay."""

import logging
import sqlite3
from collections.abc import Callable

import trio

logger = logging.getLogger(__name__)

INTERVAL_SECONDS = 3600
# A batch blocks the event loop, so it is kept to a few milliseconds.
BATCH_ROWS = 500

_TO_CLEAR = "FROM jobs WHERE ended = 1 AND cleared < 2"


class Expiry:
    """Clears away what is too old to matter, a batch at a time."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    async def run(self, lifetime: float, now: Callable[[], float]) -> None:
        """Clear each hour. The first time is at once, or frequent restarts would put it off."""
        while True:
            try:
                more = True
                while more:
                    await trio.lowlevel.checkpoint()
                    more = self.clear_batch(now=now(), lifetime=lifetime, rows=BATCH_ROWS)
            except sqlite3.OperationalError as error:
                logger.error("Cannot clear old records, and will try in an hour: %s", error)
            await trio.sleep(INTERVAL_SECONDS)

    def clear_batch(self, *, now: float, lifetime: float, rows: int) -> bool:
        """Change about `rows` rows in one commit, and say whether there may be more to do."""
        left = rows
        with self._database:
            # Format 1 did not record when a job ended, so its lifetime starts here.
            left -= self._change(
                "UPDATE jobs SET ended_at = ?"
                f" WHERE rowid IN (SELECT rowid {_TO_CLEAR} AND ended_at IS NULL LIMIT ?)",
                (now, left),
            )
            left -= self._change(
                "DELETE FROM keys WHERE (credential_hash, value) IN"
                " (SELECT credential_hash, value FROM keys WHERE expires_at <= ? LIMIT ?)",
                (now, left),
            )
            # A callback that its job has yet to get stays, however old: it may hold the result.
            left -= self._change(
                "DELETE FROM webhooks WHERE position IN (SELECT position FROM webhooks"
                " WHERE for_job IS NULL AND received_at <= ? LIMIT ?)",
                (now - lifetime, left),
            )
            while left > 0 and (job_id := self._ended_by(now - lifetime)) is not None:
                left -= self._clear_job(job_id, left)
        return left <= 0

    def _ended_by(self, time: float) -> str | None:
        row = self._database.execute(
            f"SELECT id {_TO_CLEAR} AND ended_at <= ? ORDER BY ended_at LIMIT 1", (time,)
        ).fetchone()
        return None if row is None else str(row[0])

    def _clear_job(self, job_id: str, rows: int) -> int:
        deleted = self._change(
            "DELETE FROM events WHERE job_id = :job AND id IN (SELECT id FROM events"
            " WHERE job_id = :job AND status IN ('queued', 'processing') ORDER BY id LIMIT :rows)",
            {"job": job_id, "rows": rows},
        )
        deleted += self._change(
            "DELETE FROM messages WHERE rowid IN"
            " (SELECT rowid FROM messages WHERE job_id = ? ORDER BY id LIMIT ?)",
            (job_id, rows - deleted),
        )
        cleared = 2 if deleted < rows else 1
        return deleted + self._change("UPDATE jobs SET cleared = ? WHERE id = ?", (cleared, job_id))

    def _change(self, statement: str, values: tuple[object, ...] | dict[str, object]) -> int:
        return self._database.execute(statement, values).rowcount
