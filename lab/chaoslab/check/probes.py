"""Runs all the probes side by side, around one job."""

from collections.abc import Awaitable, Callable
from contextlib import closing

import trio

from chaoslab.check.burst import AT_ONCE
from chaoslab.check.caller import Caller, attempt
from chaoslab.check.events import EventProbes
from chaoslab.check.finding import Finding, Probe, blocked_by
from chaoslab.check.heartbeat import SILENCE_S
from chaoslab.check.keys import KeyProbes
from chaoslab.check.names import EVENT_PROBES, PROBES
from chaoslab.check.status import probe_status
from chaoslab.check.submit import ANSWER_FIRST, probe_submit
from chaoslab.check.watch import Watch
from chaoslab.target.model import Target
from chaoslab.target.session import TargetError
from chaoslab_clients.api import Job

USUAL_JOBS = 3
# The first, one after a slow answer, one after the end, the race, one after it, and a mismatch.
MOST_JOBS = AT_ONCE + 5

Findings = dict[str, Finding]


async def run_probes(target: Target, silence_s: float = SILENCE_S) -> list[Probe]:
    """Raises TargetError if no job can be submitted and followed, as the file describes them."""
    with closing(Caller(target)) as caller:
        try:
            found = await _find(caller, silence_s)
        except BaseExceptionGroup as group:
            raise _cause(group) from None
    undescribed = () if "events" in target.routes else EVENT_PROBES
    found |= dict.fromkeys(undescribed, Finding("unknown", "Not tried: the file has no [events]."))
    probes, first_with = [], dict[str, str]()
    for name in PROBES:
        finding = found[name]
        if finding.verdict == "unknown" and not finding.summary.startswith("Not tried"):
            first = first_with.setdefault(finding.summary, name)
            finding = finding if first == name else blocked_by(first, "the same problem")
        accepted = name in target.accept and finding.verdict in ("fail", "unknown")
        probes.append(Probe(name, finding, name not in undescribed, accepted))
    return probes


async def _find(caller: Caller, silence_s: float) -> Findings:
    began, found = trio.current_time(), Findings()
    try:
        first = await caller.send("first", "first")
    except TargetError as error:
        timed_out = trio.current_time() - began >= caller.target.answer_timeout
        if not (timed_out and await _is_up(caller)):
            raise
        slow = Finding("fail", "A submit was not answered in time.", [str(error)], ANSWER_FIRST)
        rest = dict.fromkeys(PROBES, blocked_by("submit-accepted", "there was no job"))
        return rest | {"submit-accepted": slow}
    watch = Watch(caller, caller.require_job(first))

    async def one(name: str, probe: Callable[[], Awaitable[Finding]]) -> None:
        found[name] = await attempt(probe())

    async def several(probes: KeyProbes | EventProbes) -> None:
        found.update(await probes.run())

    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch.run)
        if "events" in caller.target.routes:
            nursery.start_soon(several, EventProbes(caller, watch, silence_s))
        nursery.start_soon(one, "submit-accepted", lambda: probe_submit(caller, first, watch))
        nursery.start_soon(one, "status-terminal", lambda: probe_status(caller, watch))
        await watch.answered.wait()  # a file with a wrong [status] costs only one job
        nursery.start_soon(several, KeyProbes(caller, first, watch))
    return found


async def _is_up(caller: Caller) -> bool:
    """Whether it answers anything else: a target that hangs altogether is down, and not flawed."""
    if caller.target.routes["status"].path is None:
        return False
    with trio.move_on_after(min(1.0, caller.patience)):
        try:
            await caller.fetch(caller.api.status(Job("0")))
        except TargetError:
            return False
        return True
    return False


def _cause(group: BaseExceptionGroup[BaseException]) -> BaseException:
    error: BaseException = group
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error if isinstance(error, TargetError) else group
