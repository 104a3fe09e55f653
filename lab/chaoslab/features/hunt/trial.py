"""Runs one schedule from the text of its file, so that what is judged is what a replay runs."""

import math
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from chaoslab.config import limits
from chaoslab.config.times import Range
from chaoslab.engines.sim.engine import simulate
from chaoslab.errors import UsageError
from chaoslab.faults.record import Fault
from chaoslab.features.hunt.accepted import is_accepted
from chaoslab.features.hunt.server import REFERENCE, Server
from chaoslab.scenario.model import DeviceSettings, Expect, Scenario
from chaoslab.scenario.write import write_scenario
from chaoslab_clients.stacks import Stack
from chaoslab_clients.strategy import Strategy
from chaoslab_reports.checker.doubts import Doubt, doubts_of
from chaoslab_reports.checker.metrics import HARM_OF, HARMS
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.run import judge_operations
from chaoslab_reports.history.events import DeviceKind, Event, Expectation, RunStarted
from chaoslab_reports.history.index import HistoryIndex

# Why a schedule counts as neither harm nor survival. Each also names the file of an example.
# - "no-remedy": a result was late for want of a remedy that the browser denies a page
# - "begun-again": work that a restart had cut short was begun again, as the same job
# - "own-failure": a job failed, as the app's jobs also do without faults
# - "accepted": the target's file accepts that flaw
# - "unjudged": the lab could not see enough
Apart = Literal["no-remedy", "begun-again", "own-failure", "accepted", "unjudged"]

# An app whose jobs fail by chance seldom has this many succeed, and then fails on most seeds too.
_CONTROL_JOBS = 40
_OTHER_SEEDS, _MUST_FAIL_ON = (2, 3, 4, 5), 3


@dataclass(frozen=True)
class Trial:
    """A schedule, and what came of it."""

    schedule: Scenario  # with the duration that it needed, and expecting no harm
    operations: int = 0
    harmed: Operation | None = None
    met_a_fault: bool = False
    problem: str = ""  # why it could not be judged; unless it is `apart`, that ends the hunt
    apart: Apart | None = None
    code_stopped: bool = False  # the problem is the user's code: it spun, say, or reached outside


class _UnrestrictedDevices(DeviceSettings):
    """Devices on which a page can do to its stack all that a native app can."""

    def stack_of(self, kind: DeviceKind) -> Stack:
        return replace(super().stack_of(kind), sets_pings=True, renews_pool=True)


def try_schedule(schedule: Scenario, server: Server = REFERENCE) -> Trial:
    """Runs and judges it, and finds out whether any harm is one to count apart."""
    trial = _judge(schedule, server, server.play)
    return replace(trial, apart="no-remedy") if _has_no_remedy(trial, server) else trial


def _has_no_remedy(trial: Trial, server: Server) -> bool:
    """Whether the only harm is a late result on a page, and two experiments blame the browser.

    The harm must go when the browser honours the remedies that the strategy asks for. And it must
    stay with `default`, or the strategy has left out something that a page can do.
    """
    schedule = trial.schedule
    if trial.apart or not trial.harmed or not _is_late_on_a_page(trial.harmed):
        return False
    strategy, stack = schedule.strategies[schedule.compare[0]], schedule.devices.stack_of("web")
    if not isinstance(strategy, Strategy):
        return False
    if "page" not in strategy.keys_without_effect(stack, schedule.network.http).values():
        return False

    def play_unrestricted(schedule: Scenario) -> list[Event]:
        spec = server.spec_of(schedule)
        devices = _UnrestrictedDevices(**vars(spec.scenario.devices))
        return simulate(replace(spec, scenario=replace(spec.scenario, devices=devices)))

    unrestricted = _judge(schedule, server, play_unrestricted)
    if unrestricted.harmed or unrestricted.problem:
        return False
    if server.target and "events" not in server.target.routes:
        return True  # `default` cannot run there
    return bool(_judge(replace(schedule, compare=("default",)), server, server.play).harmed)


def _is_late_on_a_page(operation: Operation) -> bool:
    return operation.kind == "web" and operation.late and len(operation.harms) == 1


def _judge(schedule: Scenario, server: Server, play: Callable[[Scenario], list[Event]]) -> Trial:
    """Runs it, and again for longer while an operation is undecided."""
    for stretch in (1, 4, 16):
        duration = min(stretch * time_needed(schedule, server), float(limits.LONGEST_TIME))
        schedule = replace(schedule, duration=duration)
        try:
            events = play(schedule)
        except UsageError as error:
            return Trial(schedule, problem=str(error), code_stopped=True)
        except Exception:
            return Trial(schedule, problem=f"the lab itself failed:\n{traceback.format_exc()}")
        history = HistoryIndex(events)
        schedule = replace(schedule, expect=_no_harm(history.start))
        operations = judge_operations(history)
        is_open = any(each.is_open and not _is_unconfirmed(each, history) for each in operations)
        if not is_open or any(operation.went_wrong for operation in operations):
            return _weigh(schedule, server, history, operations)
    problem = f"an operation was still undecided after {duration:,.0f} s."
    return Trial(schedule, problem=problem, apart="unjudged" if server.target else None)


def _is_unconfirmed(operation: Operation, history: HistoryIndex) -> bool:
    return any(job.unconfirmed for job in history.operations[operation.id].jobs)


def _weigh(
    schedule: Scenario, server: Server, history: HistoryIndex, operations: list[Operation]
) -> Trial:
    """The trial of a run that needs no more time."""
    met = any(operation.faults for operation in operations)
    trial = Trial(schedule, len(operations), met_a_fault=met)
    doubts = [doubt for doubt in doubts_of(history, operations) if not doubt.idle_fault]
    excused: dict[Apart, Operation] = {}
    # Any other harm comes first, so that it cannot hide behind one that may have no remedy.
    for operation in sorted(operations, key=_is_late_on_a_page):
        for excuse in _excuses(operation, schedule, server, history, doubts):
            if excuse is None:
                return replace(trial, harmed=operation)
            excused.setdefault(excuse, operation)
    hidden = [doubt.reason for doubt in doubts if doubt.hides_harm or "unjudged" in excused]
    if "accepted" in excused or "own-failure" in excused:
        hidden = []  # that flaw is why the run has doubts
    elif "unjudged" in excused:
        hidden.append("a job failed, and it is not clear that the faults made it fail")
    elif any(operation.outcome == "undecided" for operation in operations) and not excused:
        hidden.append("an operation was undecided")
    if hidden:
        return replace(trial, problem=f"{hidden[0]}.", apart="unjudged")
    for excuse, operation in excused.items():
        return replace(trial, harmed=operation, apart=excuse)
    return trial


def _excuses(
    operation: Operation,
    schedule: Scenario,
    server: Server,
    history: HistoryIndex,
    doubts: list[Doubt],
) -> Iterator[Apart | None]:
    """For each thing that went wrong with it, why that is not held against it; or None."""
    record = history.operations[operation.id]
    harms = [word for word in operation.harms if word != "refused"]
    if history.start.jobs_succeed and operation.failed_jobs and "failed" not in harms:
        harms.append("failed")  # one run has too few jobs to say whose doing that is
    for word in harms:
        if is_accepted(word, record, server.accept):
            yield "accepted"
        elif any(doubt.could_cause(HARMS[word]) for doubt in doubts):
            yield "unjudged"
        elif word == "duplicated" and _was_begun_again(operation, schedule, server, history):
            yield "begun-again"
        elif word == "failed" and _jobs_fail_anyway(schedule, server):
            yield "own-failure"
        elif word == "failed" and not (
            operation.failed_by_fault and _fails_again(schedule, server)
        ):
            yield "unjudged"
        else:
            yield None


def _was_begun_again(
    operation: Operation, schedule: Scenario, server: Server, history: HistoryIndex
) -> bool:
    """Whether its one job was only begun anew after restarts that had cut it short.

    No server can wholly avoid that, since it may die between starting work and noting so.
    """
    record = history.operations[operation.id]
    if len(record.jobs) != 1 or not record.executions:
        return False
    ended = record.jobs[0].ended
    kills = [kill.began.at for kill in history.kills if not ended or kill.began.at <= ended.at]
    if record.executions > 1 + len(kills):
        return False
    if record.submits == 1:
        return True
    # A repeated submit may have made a job that nobody saw. If not, the count is as high without.
    gone = Fault("offline", Range.exactly(kills[0]))
    control = HistoryIndex(server.play(replace(schedule, faults=(*schedule.faults, gone))))
    same = control.operations.get(operation.id)
    return same is not None and (same.executions or 0) > 1


def _jobs_fail_anyway(schedule: Scenario, server: Server) -> bool:
    devices = DeviceSettings(1, "mobile", operations=_CONTROL_JOBS, think=Range.exactly(1.0))
    calm = replace(schedule, devices=devices, faults=(), expect=())
    return _any_job_fails(server, write_scenario(replace(calm, duration=time_needed(calm, server))))


@cache
def _any_job_fails(server: Server, text: str, seed: int = 1) -> bool:
    return any(job.state == "failed" for job in HistoryIndex(server.play(text, seed)).jobs.values())


def _fails_again(schedule: Scenario, server: Server) -> bool:
    text = write_scenario(schedule)
    return sum(_any_job_fails(server, text, seed) for seed in _OTHER_SEEDS) >= _MUST_FAIL_ON


def _no_harm(start: RunStarted) -> tuple[Expect, ...]:
    """What makes a replay fail on any harm that a hunt seeks: the first metric of each is 0."""
    first: dict[str, str] = {}
    for metric, harm in HARM_OF.items():
        if harm.applies(start) and harm.word != "refused":
            first.setdefault(harm.word, metric)
    return tuple(Expect(Expectation(metric, "==", 0)) for metric in first.values())


def time_needed(schedule: Scenario, server: Server) -> float:
    """A duration in whole minutes. Faults add up: one can put off the tap that times another."""
    devices, job_s = schedule.devices, server.job_s or schedule.job.duration.high
    work = devices.operations * (job_s + devices.think.high)
    faults = sum(
        f.at.high + (f.lasts.high if f.lasts else f.options.own_time() or 0)
        for f in schedule.faults
    )
    return 60.0 * math.ceil((devices.start.high + work + faults + 2 * schedule.patience) / 60)
