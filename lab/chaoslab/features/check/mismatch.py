"""key-mismatch."""

from chaoslab.features.check.caller import Caller, Reply
from chaoslab.features.check.finding import Finding
from chaoslab.features.check.jobs import Jobs
from chaoslab.target.template import slots
from chaoslab_clients.http.messages import Request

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
