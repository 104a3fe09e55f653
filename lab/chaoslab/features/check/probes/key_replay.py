"""key-replay: the first job's submit is sent again, as after a lost answer."""

import json
from contextlib import suppress
from dataclasses import replace

import trio

from chaoslab.features.check.client import SubmitAnswer
from chaoslab.features.check.jobs import ProbeJobs
from chaoslab.features.check.probes.submits import ADD_EXECUTIONS, COUNT_LAG_S, incomplete_replay
from chaoslab.features.check.replicas import replica_of
from chaoslab.features.check.results import (
    ProbeResult,
    failed,
    inapplicable,
    passed,
    unknown,
    warned,
)
from chaoslab.systems.target.session import POLL_S, TargetError
from chaoslab.target_file.probes import KEY_PROBES

HARMLESS = inapplicable("the file says that a repeat is harmless, which the lab cannot see")
_REMEMBER = (
    "Store each idempotency key with its job, and answer a repeated key with that job. If the API "
    "reads its key from anywhere but the Idempotency-Key header, put {key} there in [submit]."
)
_SHARE = (
    "Keep keys in a store that all replicas share, such as the database or Redis. A retry comes on "
    "a new connection, which a load balancer may give to any replica."
)
_TAKE_A_KEY = (
    "Have the API take an Idempotency-Key header. Until it does, never retry a submit, and add to "
    f"the target file: [check] accept = {json.dumps(KEY_PROBES[:1])}. If a second job does no "
    "harm, say `harmless_repeats = true` in [submit]."
)


class ReplayProbe:
    """Repeats a submit. `replay` is the answer to that, if it gave the same job."""

    def __init__(self, jobs: ProbeJobs, first: SubmitAnswer) -> None:
        self.replay: SubmitAnswer | None = None
        self._jobs, self._client, self._first = jobs, jobs.client, first
        self._submit = jobs.client.target.submit
        self._exchange: list[str] = []
        self._repeated_at = 0.0

    @property
    def must_wait(self) -> bool:
        """Whether to repeat only after the first job, since a second could be taken for it."""
        told_apart = self._submit.job_id and "status" in self._client.target.routes
        return not (self._submit.has_key or told_apart)

    async def run(self) -> ProbeResult:
        client, first, began = self._client, self._first, trio.current_time()
        again = await self._jobs.submit(first.operation)
        client.require_tried(again)
        self._repeated_at, keyed = trio.current_time(), self._submit.has_key
        # Under a rate limit, the wait is the lab's own.
        waited = 0.0 if client.pace.was_limited else self._repeated_at - began - again.took
        notes = ("a new key", "the same key and body") if keyed else ("no key", "the same again")
        self._exchange = [client.submit_line(first, notes[0]), client.submit_line(again, notes[1])]
        if again.gives(self._jobs.first.job):
            self.replay = again
        if again.job and self._submit.harmless_repeats:
            return HARMLESS
        if not self.replay:
            return await self._not_replayed(again)
        if waited > client.patience:
            summary = f"The same job came back, but only after {waited:.0f} s of refusals."
            fix = "Answer a repeated key with its job as soon as that job has been stored."
            return warned(summary, self._exchange, fix)
        where = ", on another replica" * (len(client.replicas) > 1)
        return passed(f"The same {'key and ' * keyed}body gave the same job{where}.")

    async def count_unnamed(self) -> ProbeResult | None:
        """Where jobs have no IDs: the result if the repeat's work ran too, or may have."""
        client, first, operation = self._client, self._jobs.first, self._first.operation
        replay, self.replay = self.replay, None
        if not client.target.executions:
            summary = "Cannot tell: [submit] has no `job_id`, so a second job looks like the first."
            return unknown(summary, self._exchange, ADD_EXECUTIONS)
        # A second job may have been queued behind others, and be counted only as it ends.
        await self._jobs.wait_until_idle()
        until = max(self._repeated_at, first.over_at) + first.took + COUNT_LAG_S
        while (count := await client.count_executions(operation)) < 2:
            if trio.current_time() > until:
                self.replay = replay
                return None
            await trio.sleep(POLL_S)
        client.operations[operation].jobs["unnamed"] = replace(first.job, id="unnamed")
        self._exchange.append(client.count_line(operation, count))
        return self._second_job()

    async def _not_replayed(self, again: SubmitAnswer) -> ProbeResult:
        if again.job:
            return await self._held_by_one_replica() or self._second_job()
        if not self._submit.has_key:
            return self._keyless("does not get its job's ID")
        if again.lacks:
            return incomplete_replay(again, self._exchange)
        summary = (
            "A repeated submit is refused, so an app whose answer was lost never learns its job."
        )
        return failed(summary, self._exchange, _REMEMBER)

    def _second_job(self) -> ProbeResult:
        if not self._submit.has_key:
            return self._keyless("makes a second job")
        where = " on another replica" * (len(self._client.replicas) > 1 and not self._submit.job_id)
        fix = f"{_REMEMBER} {_SHARE}" if where else _REMEMBER
        return failed(f"The same key and body made a second job{where}.", self._exchange, fix)

    def _keyless(self, harm: str) -> ProbeResult:
        summary = f"The API takes no key, so an app that retries after a lost answer {harm}."
        return failed(summary, self._exchange, _TAKE_A_KEY)

    async def _held_by_one_replica(self) -> ProbeResult | None:
        """The failure of a key that another replica did not know, if its own replica does."""
        if len(self._client.replicas) == 1 or not self._submit.has_key:
            return None
        home = replica_of(self._first.response.request)
        with suppress(TargetError):
            back = await self._jobs.submit(self._first.operation, replica=home)
            if back.gives(self._jobs.first.job):
                summary = (
                    "The same key and body made a second job on another replica, and not on the "
                    "first: keys are kept in one process's memory."
                )
                line = self._client.submit_line(back, "the same key and body")
                return failed(summary, [*self._exchange, line], _SHARE)
        return None
