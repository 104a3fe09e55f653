"""key-concurrent."""

from collections import Counter

from chaoslab.features.check.burst import AT_ONCE, burst
from chaoslab.features.check.caller import IN_FLIGHT, Caller, Reply
from chaoslab.features.check.finding import Finding
from chaoslab.features.check.jobs import Jobs
from chaoslab.features.check.replay import lacking
from chaoslab.systems.target.session import BUSY

ATOMIC = (
    "Claim the key and make the job in one step, such as an insert under a unique index, and not "
    "a look-up followed by an insert. Answer the others with that job, or with 409."
)


async def probe_concurrent(jobs: Jobs, name: str) -> tuple[Finding, Reply]:
    """Also what the key gives afterwards."""
    caller = jobs.caller
    # A race that the rate limit spoilt is run again, now that the lab asks less often.
    for operation in (name, f"{name}-again"):
        await jobs.wait_for_room()
        replies = await burst(caller, operation)
        if replies and all(400 <= reply.status < 500 or reply.status == 503 for reply in replies):
            await jobs.quiet()
            replies = await burst(caller, operation)
        settled = await jobs.start(operation)
        finding = _judge(caller, operation, replies, settled)
        if finding.verdict != "unknown":
            break
    return finding, settled


def _judge(caller: Caller, operation: str, replies: list[Reply], settled: Reply) -> Finding:
    note = f"one key, {AT_ONCE} at once"
    lines = Counter(caller.submit_line(reply, note) for reply in replies).most_common()
    exchange = [f"{count} x {line}" if count > 1 else line for line, count in lines[:4]]
    if len(lines) > 4:
        exchange.append(f"and {sum(count for _, count in lines[4:])} more")
    if len(replies) < AT_ONCE:
        exchange.append(f"{AT_ONCE - len(replies)} got no answer")
    exchange.append(caller.submit_line(settled, "afterwards"))
    jobs = len(caller.operations[operation].jobs)
    if jobs > 1:
        summary = f"{AT_ONCE} submits at once with one key made {jobs} jobs."
        return Finding("fail", summary, exchange, ATOMIC)
    if short := next((reply for reply in (*replies, settled) if reply.lacks), None):
        return lacking(short, exchange)
    tried = [reply for reply in replies if reply.status not in (401, 403, *BUSY)]
    if len(tried) < 2 or not any(reply.job for reply in tried):
        summary = "Too few of the submits got through for a race to show."
        return Finding("unknown", summary, exchange, "Lift the rate limit for this client.")
    caller.require_tried(settled)
    if not settled.job:
        return Finding("fail", "After the race, the key gave no job.", exchange, ATOMIC)
    if any(not reply.job and reply.status not in IN_FLIGHT for reply in tried):
        return Finding("warn", "One job was made, but some submits got errors.", exchange, ATOMIC)
    rest = f" ({len(tried)} got through)" if len(tried) < AT_ONCE else ""
    return Finding("pass", f"{AT_ONCE} submits at once with one key gave one job{rest}.")
