"""submit-accepted and submit-errors."""

from chaoslab.features.check.client import Reply
from chaoslab.features.check.findings import Finding, combined
from chaoslab.features.check.jobs import Jobs, StoredError
from chaoslab.features.check.probes.executions import Executions

_HELD_S = 1.0
_SLOW_S = 2.0
ANSWER_FIRST = (
    "Store the job, answer with its ID at once, and do the work afterwards. The longer a submit "
    "is held open, the likelier it is that its answer is lost."
)
_RELEASE = (
    "Store only an answer that settles the matter. After a 5xx that made no job, release the key, "
    "so that a retry does the work."
)


def judge_submit(jobs: Jobs, first: Reply, second: Reply | None) -> Finding:
    """A cold start before a very short job looks like a held submit, but only once."""
    caller = jobs.caller

    def was_held(reply: Reply) -> bool:
        watch = jobs.follow(caller.require_job(reply))
        at_once = watch.end and not watch.running
        return bool(at_once) and reply.took > max(_HELD_S, 3 * watch.round_trip)

    exchange = [caller.submit_line(first, f"answered after {first.took:.1f} s")]
    took = first.took
    if second and second.job and was_held(first):
        took = second.took
        exchange.append(caller.submit_line(second, f"another, after {took:.1f} s"))
        if was_held(second):
            summary = "A submit is answered only once its job has ended."
            return Finding("fail", summary, exchange, ANSWER_FIRST)
    if took > _SLOW_S:
        return Finding("warn", f"A submit took {took:.1f} s.", exchange, ANSWER_FIRST)
    return Finding("pass", f"A submit got {first.status} and a job ID in {took * 1000:.0f} ms.")


async def probe_errors(jobs: Jobs, executions: Executions, *, keys_hold: bool) -> Finding:
    """Of every submit that got a 5xx or no answer, in whichever probe."""
    found = [_stored(jobs, stored) for stored in jobs.stored_errors]
    spoilt = {stored.first.operation for stored in jobs.stored_errors}
    for name, operation in list(jobs.caller.operations.items()):
        if not operation.errors or name in spoilt:
            continue
        errors = "A submit got a 5xx or no answer"
        exchange = list(dict.fromkeys(operation.errors))[:3]
        if not operation.jobs:
            found.append(Finding("warn", f"{errors}, and no retry gave a job.", exchange))
        elif not keys_hold:
            summary = f"{errors}. Such a submit may have made a job, so a retry may make a second."
            found.append(Finding("warn", summary, exchange))
        else:
            retried = Finding("pass", f"{errors}, and a retry with the key gave a job.", exchange)
            found.append(await executions.confirm(retried, name))
    return combined(found) or Finding("pass", "No submit got a 5xx, or went unanswered.")


def _stored(jobs: Jobs, stored: StoredError) -> Finding:
    line = jobs.caller.submit_line
    summary = (
        f"A {stored.first.status} was stored as its key's answer: every retry gets the stored "
        "error, while a new key works. An app that retries never gets its job."
    )
    exchange = [
        line(stored.first, "a key, and its retries"),
        line(stored.fresh, "a new key"),
        line(stored.again, "the first key again"),
    ]
    return Finding("fail", summary, exchange, _RELEASE)
