"""key-replay and key-after-finish."""

import json
from collections.abc import Sequence

import trio

from chaoslab.features.check.client import Caller, Reply
from chaoslab.features.check.findings import Finding
from chaoslab.features.check.jobs import Jobs
from chaoslab.target.model import KEY_PROBES
from chaoslab.target.template import slots
from chaoslab_clients.http.messages import Request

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


_REFUSALS = (400, 409, 422)
_COMPARE = (
    "Store a digest of the whole request with its key, and answer 422 when the key comes back "
    "with another."
)


def why_untriable(caller: Caller) -> Finding | None:
    submit = caller.target.submit
    other = "`other_form`" if submit.form else "`other_body`"
    if not submit.has_key:
        fix = 'Add "key-mismatch" to `accept` in [check].'
        return Finding("unknown", "Not tried: the API takes no key.", fix=fix)
    if submit.other_body is None:
        # In a path or a header, another operation may be another scope for keys.
        if "operation" in set(slots(submit.body)) - set(slots([submit.path, submit.headers])):
            return None
        problem = "the file has no second body"
    elif submit.other_body == submit.body:
        problem = f"{other} is the same as the first"
    elif "key" in slots(submit.body) and "key" not in slots(submit.other_body):
        problem = f"{other} has no {{key}}"
    else:
        return None
    fix = f"Give [submit] an {other}: a different request that the API would also accept."
    return Finding("unknown", f"Not tried: {problem}.", fix=fix)


def mismatched(caller: Caller, used: str, spare: str) -> Request:
    """Another request under the key of `used`. Without a second body, it is that of `spare`."""
    given = caller.target.submit.other_body is not None
    return caller.submission(used if given else spare, used, other=given)


async def probe_mismatch(jobs: Jobs, original: Reply) -> Finding:
    """It uses the second job's key, so that a server which overwrites it spoils no other probe."""
    caller = jobs.caller
    given = caller.target.submit.other_body is not None
    operation = original.operation if given else "third"
    request = mismatched(caller, original.operation, "third")
    reply = await caller.send(operation, request)
    caller.require_tried(reply)
    change = "the other body" if given else "another {operation} in the body"
    exchange = [
        caller.submit_line(original, "a key"),
        caller.submit_line(reply, f"the same key, {change}"),
    ]
    if reply.job or reply.lacks:
        same = reply.job and original.job and reply.job.id == original.job.id
        harm = "was answered with the first one's job" if same else "made a second job"
        harm = harm if reply.job else "was accepted"
        return Finding("fail", f"Another request under the same key {harm}.", exchange, _COMPARE)
    fresh = await jobs.start("third", other=given)
    exchange.append(caller.submit_line(fresh, f"a new key, {change}"))
    if not fresh.job:
        summary = "The second body is refused under a new key too, so its refusal proves nothing."
        fix = "Give [submit] an `other_body` or `other_form` that the API accepts."
        return Finding("unknown", summary, exchange, fix)
    if reply.status in _REFUSALS:
        summary = f"The same key with another body got {reply.status}; a new key got a job."
        return Finding("pass", summary)
    summary = f"The same key with another body got {reply.status}, and not 400, 409 or 422."
    if reply.status >= 500:
        return Finding("fail", f"{summary} An app will keep retrying.", exchange, _COMPARE)
    return Finding("warn", summary, exchange, _COMPARE)
