"""A job in BullMQ's idiom. One step is one job. Many are a flow, each the child of the next:

    reserve ─► charge ─► ship ─► the job itself, which compensates if need be, and reports

BullMQ retries each and carries a failure up the flow. Timeouts and compensation are ours.
"""

import time
from dataclasses import asdict, dataclass, field
from typing import Any

import bullmq
import msgspec

from chaoslab_server.backends.attempts import Attempts, Tally
from chaoslab_server.backends.bullmq_lease import Lease
from chaoslab_server.backends.caller import Caller
from chaoslab_server.jobs.recipe import ENDLESS_ATTEMPTS, Recipe, Setback, Step
from chaoslab_server.settings import DEFAULT_SETTINGS


def flow_for(recipe: Recipe, queue: str) -> dict[str, Any]:
    def node(name: str, job_id: str, data: Step | Recipe, **options: object) -> dict[str, Any]:
        options |= {"jobId": job_id, "backoff": {"type": "custom"}}
        return {"name": name, "queueName": queue, "data": {"given": asdict(data)}, "opts": options}

    if len(recipe.steps) == 1:
        return node("only", recipe.job, recipe.steps[0], attempts=recipe.steps[0].attempts)
    children: list[dict[str, Any]] = []
    for step in recipe.steps:
        last = step is recipe.steps[-1]
        on_failure = {"ignoreDependencyOnFailure" if last else "failParentOnFailure": True}
        own = node("step", _id_of(step), step, attempts=step.attempts, **on_failure)
        children = [own | {"children": children}]
    return node("finish", recipe.job, recipe, attempts=ENDLESS_ATTEMPTS) | {"children": children}


def retry_delay_ms(failures: int, *_: object) -> int:
    """BullMQ's own exponential backoff has no cap."""
    return round(DEFAULT_SETTINGS.delay_after(failures) * 1000)


@dataclass(frozen=True)
class Processor:
    """What is settled goes into the job's data at once, so that no later run does it again."""

    queue: bullmq.Queue
    attempts: Attempts
    caller: Caller
    lock_seconds: float
    _leases: dict[str, Lease] = field(default_factory=dict, init=False)

    async def process(self, job: bullmq.Job, token: str) -> bool:
        if job.id in self._leases:
            self._leases[job.id].superseded = True
        lease = self._leases[job.id] = Lease(job, self.lock_seconds)
        try:
            await lease.hold_for(self._run(job, lease))
        finally:
            if self._leases.get(job.id) is lease:
                del self._leases[job.id]
        return True

    async def _run(self, job: bullmq.Job, lease: Lease) -> None:
        # A Redis that comes back from a snapshot brings back jobs that have since ended.
        if await self.caller.has_ended(job.data["given"]["job"]):
            return
        if "setback" not in job.data:
            finish = job.name == "finish"
            setback = await (self._first_setback(job) if finish else self._try(job, lease))
            await lease.save(setback=msgspec.to_builtins(setback))
        setback = _setback_of(job)
        if setback and job.name == "finish":
            await self._compensate(job, setback, lease)
        if job.name != "step":
            await self.caller.report_end(job.id, setback)
        if setback:
            raise bullmq.UnrecoverableError(setback.cause)

    async def _try(self, job: bullmq.Job, lease: Lease) -> Setback | None:
        """Raises if BullMQ is to try again."""
        step, attempt = msgspec.convert(job.data["given"], Step), 1
        if job.attemptsStarted > 1:
            attempt = self.attempts.number_after(_tally_of(job))
            if attempt > step.attempts:  # its worker died in the last one
                return Setback(step.position, "crash", step.attempts)
            await lease.save(tally=asdict(Tally(attempt, time.time())))
        if (cause := await self.attempts.make(step, attempt)) is None:
            return None
        if cause != "refused" and attempt < step.attempts:
            await lease.save(tally=asdict(Tally(attempt)))
            raise RuntimeError(cause)
        return Setback(step.position, cause, attempt)

    async def _first_setback(self, finish: bullmq.Job) -> Setback | None:
        if await finish.getChildrenValues():
            return None
        steps = msgspec.convert(finish.data["given"], Recipe).steps
        for step in steps:
            child = await self.queue.getJob(_id_of(step))
            if child is not None and (setback := _setback_of(child)):
                return setback
        # It failed, and nothing says where, so any step may have taken effect.
        return Setback(steps[-1].position, "crash", 1)

    async def _compensate(self, finish: bullmq.Job, setback: Setback, lease: Lease) -> None:
        steps = msgspec.convert(finish.data["given"], Recipe).compensations(setback)
        for done in range(finish.data.get("undone", 0), len(steps)):
            if cause := await self.attempts.make(steps[done], finish.attemptsStarted):
                raise RuntimeError(cause)
            await lease.save(undone=done + 1)


def _id_of(step: Step) -> str:
    return f"{step.job}-{step.name}"


def _tally_of(job: bullmq.Job) -> Tally:
    if "tally" in job.data:
        return Tally(**job.data["tally"])
    # A first attempt saves none, which spares most jobs a write. It began after the job was added.
    return Tally(job.attemptsMade + 1, job.timestamp / 1000)


def _setback_of(job: bullmq.Job) -> Setback | None:
    return None if (kept := job.data.get("setback")) is None else Setback(**kept)
