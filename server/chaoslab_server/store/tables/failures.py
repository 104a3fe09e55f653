"""Failed attempts, and the jobs that ran out of them."""

import sqlite3
from dataclasses import astuple, dataclass
from typing import Literal

from chaoslab_server.jobs.model import Job

# Never the exception's own words, which are not for the caller to see.
Reason = Literal["crash", "timeout"]


@dataclass(frozen=True, slots=True)
class Failure:
    attempt: int
    reason: Reason
    at: float
    # The ID of the job's newest event at the time.
    newest_event: int


class Failures:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def newest(self, job_id: str) -> Failure | None:
        row = self._database.execute(
            "SELECT attempt, reason, at, newest_event FROM failures WHERE job_id = ?"
            " ORDER BY attempt DESC LIMIT 1",
            (job_id,),
        ).fetchone()
        return None if row is None else Failure(*row)

    def is_dead_letter(self, job_id: str) -> bool:
        rows = self._database.execute("SELECT 1 FROM dead_letters WHERE job_id = ?", (job_id,))
        return rows.fetchone() is not None

    def add(self, job: Job, failure: Failure) -> None:
        with self._database:
            self._insert(job, failure)

    def give_up_on(self, job: Job, failure: Failure) -> None:
        """Part of the transaction that ends the job."""
        self._insert(job, failure)
        self._database.execute(
            "INSERT INTO dead_letters (job_id, owner) VALUES (?, ?)", (job.id, job.owner)
        )

    def _insert(self, job: Job, failure: Failure) -> None:
        self._database.execute(
            "INSERT INTO failures VALUES (?, ?, ?, ?, ?)", (job.id, *astuple(failure))
        )
