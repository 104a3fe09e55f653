"""How far the pool has come with each many-step job. The other back ends keep that themselves."""

import sqlite3
from dataclasses import astuple, dataclass

from chaoslab_server.jobs.model import Job
from chaoslab_server.jobs.recipe import Cause, Recipe, Setback, Step


@dataclass(frozen=True, slots=True)
class Checkpoint:
    done: int = 0  # steps; after a setback, compensations
    setback: Setback | None = None

    def next_step(self, recipe: Recipe) -> Step | None:
        steps = recipe.compensations(self.setback) if self.setback else recipe.steps
        return steps[self.done] if self.done < len(steps) else None

    def after(self, failed_by: Cause | None, attempts: int) -> "Checkpoint":
        if failed_by is None:
            return Checkpoint(self.done + 1, self.setback)
        return Checkpoint(0, Setback(self.done, failed_by, attempts))


class Checkpoints:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def of(self, job: Job) -> Checkpoint:
        if not job.multi_step:
            return Checkpoint()
        row = self._database.execute(
            "SELECT done, position, cause, attempts FROM checkpoints WHERE job_id = ?", (job.id,)
        ).fetchone()
        if row is None:
            return Checkpoint()
        return Checkpoint(row[0], None if row[1] is None else Setback(*row[1:]))

    def save(self, job: Job, checkpoint: Checkpoint) -> None:
        """The next step begins with all its attempts."""
        setback = astuple(checkpoint.setback) if checkpoint.setback else (None, None, None)
        with self._database:
            self._database.execute("DELETE FROM failures WHERE job_id = ?", (job.id,))
            self._database.execute(
                "INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?)",
                (job.id, checkpoint.done, *setback),
            )

    def close_for(self, job: Job) -> None:
        """Part of the transaction that ends the job."""
        self._database.execute("DELETE FROM failures WHERE job_id = ?", (job.id,))
        self._database.execute("DELETE FROM checkpoints WHERE job_id = ?", (job.id,))
