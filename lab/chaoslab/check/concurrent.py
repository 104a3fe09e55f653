"""key-concurrent."""

from collections import Counter

from chaoslab.check.burst import AT_ONCE, burst
from chaoslab.check.caller import Caller, Reply
from chaoslab.check.finding import Finding
from chaoslab.check.replay import IN_FLIGHT, settle
from chaoslab.check.watch import Watch
from chaoslab.target.session import BUSY

_ATOMIC = (
    "Claim the key and make the job in one step, such as an insert under a unique index, and not "
    "a look-up followed by an insert. Answer the others with that job, or with 409."
)


async def probe_concurrent(caller: Caller, watch: Watch) -> tuple[Finding, Reply]:
    """Also what the key gives afterwards."""
    request = caller.submission("second", "second")
    replies = await burst(caller, request, "second")
    if replies and not any(reply.job for reply in replies) and not watch.over.is_set():
        await watch.over.wait()  # it may allow one job at a time
        replies = await burst(caller, request, "second")
    settled = await settle(caller, "second", watch)
    return _judge(caller, replies, settled), settled


def _judge(caller: Caller, replies: list[Reply], settled: Reply) -> Finding:
    note = f"one key, {AT_ONCE} at once"
    lines = Counter(caller.submit_line(reply, note) for reply in replies).most_common()
    exchange = [f"{count} x {line}" if count > 1 else line for line, count in lines[:4]]
    if len(lines) > 4:
        exchange.append(f"and {sum(count for _, count in lines[4:])} more")
    if len(replies) < AT_ONCE:
        exchange.append(f"{AT_ONCE - len(replies)} got no answer")
    exchange.append(caller.submit_line(settled, "the same, afterwards"))
    jobs = len(caller.jobs.get("second", ()))
    if jobs > 1:
        summary = f"{AT_ONCE} submits at once with one key made {jobs} jobs."
        return Finding("fail", summary, exchange, _ATOMIC)
    tried = [reply for reply in replies if reply.status not in (401, 403, *BUSY)]
    if len(tried) < 2 or not any(reply.job for reply in tried):
        summary = "Too few of the submits got through for a race to show."
        return Finding("unknown", summary, exchange, "Lift the rate limit for this client.")
    if not settled.job:
        return Finding("fail", "After the race, the key gave no job.", exchange, _ATOMIC)
    if any(not reply.job and reply.status not in IN_FLIGHT for reply in tried):
        return Finding("warn", "One job was made, but some submits got errors.", exchange, _ATOMIC)
    rest = f" ({len(tried)} got through)" if len(tried) < AT_ONCE else ""
    return Finding("pass", f"{AT_ONCE} submits at once with one key gave one job{rest}.")
