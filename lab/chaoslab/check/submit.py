"""submit-accepted."""

import trio

from chaoslab.check.caller import Caller, Reply
from chaoslab.check.finding import Finding
from chaoslab.check.watch import Watch

_HELD_S = 1.0
_SLOW_S = 2.0
ANSWER_FIRST = (
    "Store the job, answer with its ID at once, and do the work afterwards. The longer a submit "
    "is held open, the likelier it is that its answer is lost."
)


async def probe_submit(caller: Caller, first: Reply, watch: Watch) -> Finding:
    await watch.answered.wait()
    round_trip = trio.current_time() - watch.began
    exchange = [caller.submit_line(first, f"answered after {first.took:.1f} s")]
    took = first.took
    if watch.end and took > max(_HELD_S, 3 * round_trip):
        # A cold start before a very short job looks the same, but only once.
        second = await caller.send("warm", "warm")
        took = second.took
        if took > _HELD_S and await caller.ask_status(caller.require_job(second)):
            exchange.append(caller.submit_line(second, f"another, after {took:.1f} s"))
            summary = "A submit is answered only once its job has ended."
            return Finding("fail", summary, exchange, ANSWER_FIRST)
    if took > _SLOW_S:
        return Finding("warn", f"A submit took {took:.1f} s.", exchange, ANSWER_FIRST)
    return Finding("pass", f"A submit got {first.status} and a job ID in {took * 1000:.0f} ms.")
