"""status-terminal."""

from collections.abc import Sequence

import trio

from chaoslab.features.check.caller import Caller, sentence
from chaoslab.features.check.finding import Finding
from chaoslab.features.check.watch import Mishap, Watch
from chaoslab.systems.target.session import POLL_S

# Two come straight after another, to reach each of two replicas that take turns.
_PAUSES_S = (0, POLL_S, POLL_S, 0, POLL_S, POLL_S)
_KEEP = (
    "Store the end state, never change it, and keep it for longer than a device may be away, "
    "however often it is read. Read it from where it was written, not from a replica that lags."
)


async def probe_status(caller: Caller, watch: Watch) -> Finding:
    await watch.over.wait()
    assert watch.last
    if watch.vanished:
        assert watch.running
        exchange = [caller.line(watch.running), caller.line(watch.last, "from then on")]
        return Finding("fail", "The job disappeared without showing an end.", exchange, _KEEP)
    if watch.problem:
        return Finding("unknown", sentence(watch.problem.error))
    if not watch.end:
        return _never_ended(caller, watch)
    ended = "succeeded" if watch.end == "completed" else "failed"
    sound = f"The job {ended} {watch.took:.1f} s after it was accepted, and stayed so."
    return await stays_ended(caller, watch) or Finding("pass", sound)


async def stays_ended(
    caller: Caller, watch: Watch, pauses: Sequence[float] = _PAUSES_S
) -> Finding | None:
    """Asks again about a job that has ended. None if all is well."""
    assert watch.last
    for pause in pauses:
        await trio.sleep(pause)
        answer = await watch.ask()
        if not isinstance(answer, Mishap):
            if caller.api.read_status(answer).end == watch.end:
                continue
            problem, watch.left_end = "The job left its end state.", True
        elif answer.not_found and answer.response:
            problem, answer = "The job disappeared soon after it had ended.", answer.response
        else:
            continue  # status-steady tells of it
        later = f"{trio.current_time() - watch.over_at:.1f} s later"
        exchange = [caller.line(watch.last), caller.line(answer, later)]
        return Finding("fail", problem, exchange, _KEEP)
    return None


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
        fix = "Store a job's end state before announcing it, and let no cache keep a status."
        return Finding("fail", "The job ended, and its status did not change.", exchange, fix)
    summary = f"No end was recognised: {caller.api.describe_states('status')}."
    return Finding("unknown", summary, exchange, "Correct [status] in the target file.")
