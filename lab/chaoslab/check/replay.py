"""key-replay and key-after-finish."""

import json

import trio

from chaoslab.check.caller import Caller, Reply
from chaoslab.check.finding import Finding
from chaoslab.check.names import KEY_PROBES
from chaoslab.check.watch import Watch
from chaoslab.target.session import retry_after

IN_FLIGHT = (409, 423, 425)
_REMEMBER = (
    "Store each idempotency key with its job, and answer a repeated key with that job. If the API "
    "reads its key from anywhere but the Idempotency-Key header, put {key} there in [submit]."
)


async def settle(caller: Caller, operation: str, watch: Watch) -> Reply:
    """Repeats a submit until it is no longer in flight, which may last as long as the job."""
    deadline = None
    while (reply := await caller.send(operation, operation)).status in IN_FLIGHT:
        if watch.over.is_set():
            deadline = deadline or trio.current_time() + caller.patience
            if trio.current_time() > deadline:
                break
        await trio.sleep(min(retry_after(reply.response), caller.patience))
    caller.require_tried(reply)
    return reply


async def probe_replay(caller: Caller, first: Reply, watch: Watch) -> Finding:
    began = trio.current_time()
    again = await settle(caller, "first", watch)
    waited = trio.current_time() - began - again.took
    keyed = caller.target.submit.has_key
    notes = ("a new key", "the same key and body") if keyed else ("no key", "the same again")
    exchange = [caller.submit_line(first, notes[0]), caller.submit_line(again, notes[1])]
    if again.job and again.job.id == watch.job.id:
        if waited > caller.patience:
            summary = f"The same job came back, but only after {waited:.0f} s of refusals."
            fix = "Answer a repeated key with its job as soon as that job has been stored."
            return Finding("warn", summary, exchange, fix)
        return Finding("pass", f"The same {'key and ' * keyed}body gave the same job.")
    if not keyed:
        fix = (
            "Have the API take an Idempotency-Key header. Until it does, never retry a submit, "
            f"and add to the target file: [check] accept = {json.dumps(KEY_PROBES)}"
        )
        harm = "makes a second job" if again.job else "does not get its job's ID"
        summary = f"The API takes no key, so an app that retries after a lost answer {harm}."
        return Finding("fail", summary, exchange, fix)
    if again.job:
        return Finding("fail", "The same key and body made a second job.", exchange, _REMEMBER)
    summary = "A repeated submit is refused, so an app whose answer was lost never learns its job."
    return Finding("fail", summary, exchange, _REMEMBER)


async def probe_after_finish(caller: Caller, first: Reply, watch: Watch) -> Finding:
    again = await settle(caller, "first", watch)
    if again.job and again.job.id == watch.job.id:
        return Finding("pass", "The same job came back after it had ended.")
    exchange = [
        caller.submit_line(first, "a new key"),
        caller.submit_line(again, "the same key and body, after the job had ended"),
    ]
    harm = "made a second job" if again.job else "was refused"
    fix = "Keep each key, with its job, for longer than a device may be away: 24 hours is usual."
    return Finding("fail", f"Once its job had ended, the key {harm}.", exchange, fix)
