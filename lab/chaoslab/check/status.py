"""status-terminal."""

import trio

from chaoslab.check.caller import Caller
from chaoslab.check.finding import Finding
from chaoslab.check.watch import Watch
from chaoslab.target.session import POLL_S

_MORE_QUESTIONS = 4
_KEEP = (
    "Store the end state, never change it, and keep it for longer than a device may be away, "
    "however often it is read."
)


async def probe_status(caller: Caller, watch: Watch) -> Finding:
    await watch.over.wait()
    assert watch.last
    if watch.vanished:
        assert watch.running
        exchange = [caller.line(watch.running), caller.line(watch.last, "from then on")]
        return Finding("fail", "The job disappeared without showing an end.", exchange, _KEEP)
    if not watch.end:
        return _never_ended(caller, watch)
    for _ in range(_MORE_QUESTIONS):
        await trio.sleep(POLL_S)
        response = await caller.ask(caller.api.status(watch.job))
        if response.status in (404, 410) and not caller.api.is_answer("status", response.status):
            problem = "The job disappeared just after it had ended."
        elif caller.read("status", response, caller.api.read_status).end != watch.end:
            problem = "The job left its end state."
        else:
            continue
        exchange = [caller.line(watch.last), caller.line(response, "a moment later")]
        return Finding("fail", problem, exchange, _KEEP)
    ended = "succeeded" if watch.end == "completed" else "failed"
    return Finding(
        "pass", f"The job {ended} {watch.took:.1f} s after it was accepted, and stayed so."
    )


def _never_ended(caller: Caller, watch: Watch) -> Finding:
    assert watch.last
    follow = caller.target.routes["status"]
    # A state that is new at the end, or an end state elsewhere in the answer, points to the file.
    unmoved = watch.state_since < watch.stream_ended_at - 0.5
    body = watch.last.body.decode(errors="replace")
    elsewhere = any(f'"{state}"' in body for state in (*follow.succeeded, *follow.failed))
    if not watch.has_ended:
        summary = caller.never_ended()
        fix = "If jobs take longer than that, raise `job_timeout`. See that a worker is running."
        exchange = [caller.line(watch.last)]
        return Finding("unknown", f"{summary[0].upper()}{summary[1:]}.", exchange, fix)
    late = watch.running_at - watch.stream_ended_at
    exchange = [caller.line(watch.last, f"{late:.0f} s after the stream told of the end")]
    if unmoved and not elsewhere and watch.state != "null":
        fix = "Store a job's end state before announcing it."
        return Finding("fail", "The job ended, and its status did not change.", exchange, fix)
    summary = f"No end was recognised: {caller.api.describe_states('status')}."
    return Finding("unknown", summary, exchange, "Correct [status] in the target file.")
