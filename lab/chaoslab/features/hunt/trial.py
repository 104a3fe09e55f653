"""Runs one schedule from the text of its file, so that what is judged is what a replay runs."""

import math
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace

from chaoslab.config import limits
from chaoslab.engines.sim.engine import simulate
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab.scenario.model import DeviceSettings, Expect, Scenario
from chaoslab.scenario.write import write_scenario
from chaoslab_clients.stacks import Stack
from chaoslab_clients.strategy import Strategy
from chaoslab_reports.checker.metrics import HARM_OF
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.run import judge_operations
from chaoslab_reports.history.events import DeviceKind, Event, Expectation, RunStarted
from chaoslab_reports.history.index import HistoryIndex

# That of a plain `chaoslab run`. The hunt's own seed chooses the schedules.
REPLAY_SEED = 1


@dataclass(frozen=True)
class Trial:
    """A schedule, and what came of it."""

    schedule: Scenario  # with the duration that it needed, and expecting no harm
    operations: int = 0
    harmed: Operation | None = None
    met_a_fault: bool = False
    problem: str = ""  # why it could not be judged
    no_remedy: bool = False  # the harm is for want of a remedy that the browser denies a page


class _UnrestrictedDevices(DeviceSettings):
    """Devices on which a page can do to its stack all that a native app can."""

    def stack_of(self, kind: DeviceKind) -> Stack:
        return replace(super().stack_of(kind), sets_pings=True, renews_pool=True)


def try_schedule(schedule: Scenario) -> Trial:
    """Runs and judges it, and finds out whether any harm is one that a page has no remedy for."""
    trial = _judge(schedule, play)
    return replace(trial, no_remedy=True) if _has_no_remedy(trial) else trial


def _has_no_remedy(trial: Trial) -> bool:
    """Whether the only harm is a late result on a page, and two experiments blame the browser.

    The harm must go when the browser honours the remedies that the strategy asks for. And it must
    stay with `default`, or the strategy has left out something that a page can do.
    """
    schedule = trial.schedule
    if not trial.harmed or not _is_late_on_a_page(trial.harmed):
        return False
    strategy, stack = schedule.strategies[schedule.compare[0]], schedule.devices.stack_of("web")
    if not isinstance(strategy, Strategy):
        return False
    if "page" not in strategy.keys_without_effect(stack, schedule.network.http).values():
        return False
    unrestricted = _judge(schedule, _play_unrestricted)
    if unrestricted.harmed or unrestricted.problem:
        return False
    return bool(_judge(replace(schedule, compare=("default",)), play).harmed)


def _is_late_on_a_page(operation: Operation) -> bool:
    return operation.kind == "web" and operation.late and len(operation.harms) == 1


def _judge(schedule: Scenario, play: Callable[[Scenario], list[Event]]) -> Trial:
    """Runs it, and again for longer while an operation is undecided."""
    for stretch in (1, 4, 16):
        duration = min(stretch * _time_needed(schedule), float(limits.LONGEST_TIME))
        schedule = replace(schedule, duration=duration)
        try:
            events = play(schedule)
        except Exception:
            return Trial(schedule, problem=f"the lab itself failed:\n{traceback.format_exc()}")
        history = HistoryIndex(events)
        schedule = replace(schedule, expect=_no_harm(history.start))
        operations = judge_operations(history)
        # Any other harm comes first, so that it cannot hide behind one that may have no remedy.
        harmed = min((o for o in operations if o.went_wrong), key=_is_late_on_a_page, default=None)
        if harmed or all(operation.outcome != "undecided" for operation in operations):
            met = any(operation.faults for operation in operations)
            return Trial(schedule, len(operations), harmed, met)
    return Trial(schedule, problem=f"an operation was still undecided after {duration:,.0f} s.")


def play(schedule: Scenario) -> list[Event]:
    return _simulate(parse(write_scenario(schedule), schedule.name))


def _play_unrestricted(schedule: Scenario) -> list[Event]:
    scenario = parse(write_scenario(schedule), schedule.name)
    return _simulate(replace(scenario, devices=_UnrestrictedDevices(**vars(scenario.devices))))


def _simulate(scenario: Scenario) -> list[Event]:
    return simulate(RunSpec(scenario, scenario.compare[0], "sim", REPLAY_SEED))


def _no_harm(start: RunStarted) -> tuple[Expect, ...]:
    """What makes a replay fail on any harm that a hunt seeks: the first metric of each is 0."""
    first: dict[str, str] = {}
    for metric, harm in HARM_OF.items():
        if harm.applies(start) and harm.word != "refused":
            first.setdefault(harm.word, metric)
    return tuple(Expect(Expectation(metric, "==", 0)) for metric in first.values())


def _time_needed(schedule: Scenario) -> float:
    """A duration in whole minutes. Faults add up: one can put off the tap that times another."""
    devices = schedule.devices
    work = devices.operations * (schedule.job.duration.high + devices.think.high)
    faults = sum(
        f.at.high + (f.lasts.high if f.lasts else f.options.own_time() or 0)
        for f in schedule.faults
    )
    return 60.0 * math.ceil((devices.start.high + work + faults + 2 * schedule.patience) / 60)
