"""key-replay and key-after-finish."""

import json
from collections.abc import Sequence

import trio

from chaoslab.features.check.caller import Reply
from chaoslab.features.check.finding import Finding
from chaoslab.features.check.jobs import Jobs
from chaoslab.target.probe_names import KEY_PROBES

_REMEMBER = (
    "Store each idempotency key with its job, and answer a repeated key with that job. If the API "
    "reads its key from anywhere but the Idempotency-Key header, put {key} there in [submit]."
)
LEAVE_ALONE = "Answer a repeated key with its job as it stands: do not reset, replace or cancel it."


def lacking(reply: Reply, exchange: Sequence[str]) -> Finding:
    summary = (
        f"The answer to a repeated submit lacks {reply.lacks}, which the first answer had. An app "
        "whose first answer was lost cannot follow its job."
    )
    fix = "Replay the whole of the first answer: its headers as well as its status and its body."
    return Finding("fail", summary, exchange, fix)


async def probe_replay(jobs: Jobs, first: Reply) -> tuple[Finding, Reply]:
    """Also the answer to the repeat."""
    caller, began = jobs.caller, trio.current_time()
    again = await jobs.settle(first.operation)
    caller.require_tried(again)
    # Under a rate limit, the wait is the lab's own.
    waited = 0.0 if caller.pace.was_limited else trio.current_time() - began - again.took
    keyed = caller.target.submit.has_key
    notes = ("a new key", "the same key and body") if keyed else ("no key", "the same again")
    exchange = [caller.submit_line(first, notes[0]), caller.submit_line(again, notes[1])]
    if again.job and again.job.id == jobs.first.job.id:
        if waited > caller.patience:
            summary = f"The same job came back, but only after {waited:.0f} s of refusals."
            fix = "Answer a repeated key with its job as soon as that job has been stored."
            return Finding("warn", summary, exchange, fix), again
        return Finding("pass", f"The same {'key and ' * keyed}body gave the same job."), again
    return _not_replayed(again, exchange, keyed=keyed), again


def _not_replayed(again: Reply, exchange: list[str], *, keyed: bool) -> Finding:
    if not keyed:
        fix = (
            "Have the API take an Idempotency-Key header. Until it does, never retry a submit, "
            f"and add to the target file: [check] accept = {json.dumps(KEY_PROBES)}"
        )
        harm = "makes a second job" if again.job else "does not get its job's ID"
        summary = f"The API takes no key, so an app that retries after a lost answer {harm}."
        return Finding("fail", summary, exchange, fix)
    if again.lacks:
        return lacking(again, exchange)
    if again.job:
        return Finding("fail", "The same key and body made a second job.", exchange, _REMEMBER)
    summary = "A repeated submit is refused, so an app whose answer was lost never learns its job."
    return Finding("fail", summary, exchange, _REMEMBER)


async def probe_after_finish(jobs: Jobs, first: Reply) -> Finding:
    caller = jobs.caller
    again = await jobs.settle(first.operation)
    caller.require_tried(again)
    if again.job and again.job.id == jobs.first.job.id:
        return Finding("pass", "The same job came back after it had ended.")
    exchange = [
        caller.submit_line(first, "a new key"),
        caller.submit_line(again, "the same key and body, after the job had ended"),
    ]
    if again.lacks:
        return lacking(again, exchange)
    harm = "made a second job" if again.job else "was refused"
    fix = "Keep each key, with its job, for longer than a device may be away: 24 hours is usual."
    return Finding("fail", f"Once its job had ended, the key {harm}.", exchange, fix)
