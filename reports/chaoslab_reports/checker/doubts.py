"""What a run could not establish, and which harm each gap could itself have caused.

What the lab cannot see is never a pass, and the lab never causes the failure that it reports.
A doubt cancels only what it could have caused.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from chaoslab_reports.checker.metrics import HARMS
from chaoslab_reports.checker.metrics.record import Harm
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.history.events import BY_HAND, OLD_PROXY, FaultTraits, Reach
from chaoslab_reports.history.index import HistoryIndex
from chaoslab_reports.wording import counted

COUNT_WOULD_SETTLE = "an [executions] route would settle it"


@dataclass(frozen=True)
class Doubt:
    """Something that a run could not establish, and the harm that it could have caused."""

    reason: str
    reach: Reach = "nothing"
    hides_harm: bool = True  # or it matters only as an excuse for harm that was seen
    idle_fault: bool = False
    on_target: bool = False

    def could_cause(self, harm: Harm | None) -> bool:
        """Whether it could cause that harm, or for None, make any other figure worse."""
        if self.reach == "delay":
            return harm is None or _delay_causes(harm, self.on_target)
        return self.reach == "anything"


def _delay_causes(harm: Harm, on_target: bool) -> bool:
    return harm.beyond_delay == "nowhere" or (harm.beyond_delay == "on_target" and not on_target)


def doubts_of(history: HistoryIndex, operations: list[Operation]) -> list[Doubt]:
    recorded = {event.reason: Doubt(event.reason, event.reach) for event in history.doubts}
    found = [*recorded.values(), *_of_lag(history, operations)]
    if history.start.real_app:
        found = [*_of_real_app(history, operations), *found]
    else:
        found += [*_of_client(history), *_of_faults(history, operations)]
        if not history.start.on_target:
            return found
        found += [*_of_submits(history), *_of_target(history, operations)]
    return [replace(doubt, on_target=True) for doubt in found]


def proves_harm(operations: list[Operation], doubts: list[Doubt]) -> bool:
    """Whether some operation came to harm that none of the doubts could have caused."""
    harms = {HARMS[word] for operation in operations for word in operation.harms}
    return any(not any(doubt.could_cause(harm) for doubt in doubts) for harm in harms)


def _of_lag(history: HistoryIndex, operations: list[Operation]) -> Iterator[Doubt]:
    """The doubt that the lab's own lag raises.

    Lag can hold a result up, or keep a fault in force and so excuse a slow app.
    """
    lags = [lag for lag in history.lags if lag.part != OLD_PROXY]
    if not lags:
        return
    worst = max(lags, key=lambda lag: lag.seconds)
    remedy = "a quieter machine" if history.start.real_app else "fewer devices or a quieter machine"
    duplicated = [history.operations[each.id] for each in operations if each.duplicates]
    # The lab's own slowness can time a submit out, and so have it sent again.
    resent = all(each.submit_timed_out for each in duplicated)
    yield Doubt(
        f"the lab fell behind its clock ({worst.part}, by {worst.seconds:.1f} s at "
        f"{worst.at:.0f} s); use {remedy}",
        "anything" if duplicated and resent else "delay",
    )


def _of_faults(history: HistoryIndex, operations: list[Operation]) -> Iterator[Doubt]:
    met = {fault for operation in operations for fault in operation.faults}
    windows = {window.began.fault: window for window in history.windows}
    cutting = {cut.kill.fault for operation in operations for cut in operation.work.cuts}
    start, usual = history.start, FaultTraits("waiting")
    for index, fault in enumerate(start.faults):
        window = windows.get(index)
        traits = history.traits(window) if window else usual
        idle = (traits if history.records_effects or start.real_app else usual).if_idle
        if start.real_app and start.fired_by[index] == BY_HAND:
            reason = f"skipped {fault}: only a person can do that, and the proxy cannot see it done"
        elif start.real_app and window is None:
            reason = f"this fault's time never came: {fault}"
        elif start.real_app and window and index not in met:
            reason = f"{window.began.kind} at {window.began.at:.1f} s had no effect: it {idle}"
        elif index not in met:
            reason = f"the fault '{fault}' {idle}"
        elif traits.must_cut_step and index not in cutting:
            reason = f"the fault '{fault}' cut no step short"
        else:
            continue
        yield Doubt(reason, idle_fault=True)


def _of_client(history: HistoryIndex) -> Iterator[Doubt]:
    """The doubt that a user's own client did not speak the scenario's protocol."""
    start = history.start
    spoken = {each.http for each in history.stacks_used if not each.websocket}
    if start.asked_protocol and (others := spoken - {start.asked_protocol}):
        yield Doubt(
            f"the scenario is about HTTP/{start.asked_protocol}, but {start.client} spoke "
            f"HTTP/{min(others)}. Its address has no TLS, so HTTP/2 needs prior knowledge"
        )


def _of_real_app(history: HistoryIndex, operations: list[Operation]) -> Iterator[Doubt]:
    if not history.requests:
        yield Doubt("no request came: point the app at the proxy's address")
    elif not operations:
        yield Doubt("no request matched the `method` and `path` of the target's [submit]")
    elif not history.jobs:
        yield Doubt("no submit was answered with a job ID")
    yield from _of_protocol(history)
    yield from _of_submits(history)
    jobless = (each for each in operations if each.outcome == "undecided" and not each.fetches)
    dropped = sum(not history.operations[each.id].unexplained_submits for each in jobless)
    if dropped and history.jobs:
        yield Doubt(
            f"{counted(dropped, 'operation')} got neither a job nor a refusal, and the proxy "
            "cannot see whether the app told the person"
        )
    if suspected := sum(each.suspected_duplicates for each in operations):
        yield Doubt(f"{counted(suspected, 'suspected duplicate')}: equal submits may be two orders")
    if unsure := {job for each in operations for job in each.maybe_stopped}:
        yield Doubt(
            f"{counted(len(unsure), 'job')} failed or never ended after a fault, which may be the "
            "cause; to tell, first let an equal job succeed without faults"
        )
    yield from _of_faults(history, operations)


def _of_protocol(history: HistoryIndex) -> Iterator[Doubt]:
    """The doubt that a real app did not speak the scenario's protocol where it matters."""
    asked, sent = history.start.asked_protocol, (r.sent for r in history.app_requests.values())
    # A WebSocket has an HTTP/1.1 connection of its own, whatever the rest speaks.
    spoken = [each.http for each in sent if each.route not in ("socket", "other")]
    if asked and (others := [each for each in spoken if each != asked]):
        yield Doubt(
            f"the scenario is about HTTP/{asked}, but the app spoke HTTP/{others[0]} for "
            f"{len(others):,} of its {counted(len(spoken), 'request')} about jobs"
        )


def _of_submits(history: HistoryIndex) -> Iterator[Doubt]:
    """Doubts about submits that may have made a target run work which the lab did not see."""
    if history.start.harmless_repeats:
        return
    uncounted = [each for each in history.operations.values() if each.executions is None]
    could_count = not (history.counts_executions or history.start.real_app)
    remedy = f"; {COUNT_WOULD_SETTLE}" * could_count
    if unexplained := sum(each.unexplained_submits for each in uncounted):
        yield Doubt(
            f"{unexplained:,} of the submits that were sent to the target got a 5xx, no answer "
            f"or no job ID, and may have made jobs unseen{remedy}"
        )
    if echoed := sum(each.repeats_echo for each in uncounted):
        yield Doubt(
            "the job's ID only echoes what the app sent, so it cannot show whether the repeated "
            f"submits of {counted(echoed, 'operation')} ran the work again{remedy}"
        )


def _of_target(history: HistoryIndex, operations: list[Operation]) -> Iterator[Doubt]:
    if unsure := sum(each.may_be_late for each in operations):
        late = f"whether {counted(unsure, 'result')} came within the person's patience"
        yield Doubt(
            f"the status route was asked too seldom to tell {late}; use fewer devices"
            if history.start.has_status
            else f"nothing dated the jobs' ends closely enough to tell {late}; add [status], or a "
            "log with `succeeded` and `failed` in [executions]"
        )
    yield from _of_failed_jobs(history, operations)
    delayed = [
        o for o in operations if any(_delay_causes(HARMS[w], on_target=True) for w in o.harms)
    ]
    if history.limited and all(history.was_limited(each.id) for each in delayed):
        yield Doubt(
            "the target's rate limit turned apps away, and the lab's own devices and questions "
            "had used the allowance; use fewer devices, or raise the limit",
            "delay",
            hides_harm=False,
        )


def _of_failed_jobs(history: HistoryIndex, operations: list[Operation]) -> Iterator[Doubt]:
    failed = [each for each in operations if each.failed_jobs and not each.failed_by_fault]
    stated = any(each.metric == "failed_jobs" for each in history.start.expectations)
    if not (failed and history.start.jobs_succeed) or stated:
        return
    if 2 * len(failed) >= len(operations) or any(each.disturbed for each in operations):
        yield Doubt(
            f"the jobs of {len(failed):,} of {counted(len(operations), 'operation')} failed, "
            "though one tried before the run completed. The run cannot tell whether its faults or "
            'its load did that. If some always fail, say how many may: failed_jobs = "<= N"'
        )
