"""What a run's plan comes to on a target whose job has been timed: its length, and idle faults."""

import math
from collections.abc import Iterator, Sequence

from chaoslab.faults.record import Fault
from chaoslab.plan.plan import PlannedDevice, PlannedFault, make_plan
from chaoslab.plan.spec import RunSpec
from chaoslab_clients.strategy import Strategy

_START_UP_S = 5.0  # of the live engine's programs
_ROUND_TRIPS = 6  # of an operation without faults: two connections, a submit and a stream
_RECOVERY_S = 5.0

Span = tuple[float, float]


def turns(specs: Sequence[RunSpec]) -> list[list[int]]:
    """The runs that can be played together, by index. One that kills a shared server is alone."""
    alone = [index for index, spec in enumerate(specs) if spec.kills_target]
    together = [index for index, spec in enumerate(specs) if not spec.kills_target]
    return [turn for turn in (together, *([index] for index in alone)) if turn]


def expected_length(spec: RunSpec) -> float:
    """About when the run ends, if its apps recover. Only one on a target can end early."""
    if spec.target is None:
        return spec.scenario.duration
    ends = [0.0]
    watchdog = spec.strategy.watchdog if isinstance(spec.strategy, Strategy) else None
    for waits, faults in _by_device(spec):
        ends += [end for _, end in waits]
        for planned, (began, end) in faults:
            if _overlaps((began, end), waits):
                # An instant fault leaves dead connections, which only the watchdog finds.
                silence = (watchdog or math.inf) if planned.fault.type.is_instant else 0
                healed = began if planned.fault.options.until() else end
                lasts_on = healed == math.inf and not planned.fault.type.takes_app_away
                ends.append((began if lasts_on else healed) + silence + _RECOVERY_S)
    return min(max(ends), spec.scenario.duration)


def time_needed(specs: Sequence[RunSpec]) -> tuple[float, float]:
    """The wall time of runs on a target: the likely one, and that if none ends early."""
    likely = longest = 0.0
    for turn in ([specs[index] for index in each] for each in turns(specs)):
        # Afterwards the lab looks out for a second run of the work.
        around = _START_UP_S + 1.5 * turn[0].scenario.job.duration.high
        likely += around + max(map(expected_length, turn))
        longest += around + max(spec.scenario.duration for spec in turn)
    return likely, longest


def idle_faults(spec: RunSpec) -> list[Fault]:
    """The faults that come when no operation is waiting, on any device.

    Once a fault has met an operation, nothing is known of how long that waits.
    """
    met = set[int]()
    for waits, faults in _by_device(spec):
        for planned, span in sorted(faults, key=lambda each: each[1]):
            if _overlaps(span, waits):
                met.add(planned.index)
                waits = [*waits, (span[0], math.inf)]
    return [fault for index, fault in enumerate(spec.scenario.faults) if index not in met]


def unended_operations(spec: RunSpec) -> int:
    """How many operations are tapped too late for their jobs to end within the run."""
    devices, duration = make_plan(spec.scenario, spec.seed).devices, spec.scenario.duration
    return sum(o.tap_at + o.job_duration > duration for d in devices for o in d.operations)


def _by_device(spec: RunSpec) -> Iterator[tuple[list[Span], list[tuple[PlannedFault, Span]]]]:
    """When each device's operations would wait without faults, and when its faults are in force."""
    plan, strategy = make_plan(spec.scenario, spec.seed), spec.strategy
    delay = math.inf  # a user's client may wait for any time
    if isinstance(strategy, Strategy) and (transport := strategy.transports[0]).waits:
        delay = _ROUND_TRIPS * spec.scenario.network.rtt + strategy.poll_interval * transport.polls
    for device in plan.devices:
        waits = [(o.tap_at, o.tap_at + o.job_duration + delay) for o in device.operations]
        yield waits, [(f, _span(f, device)) for f in (*device.faults, *plan.system_faults)]


def _span(planned: PlannedFault, device: PlannedDevice) -> Span:
    kind = planned.fault.type
    began = planned.at + (device.operations[0].tap_at if planned.fault.after else 0)
    usual = 0 if kind.is_instant or kind.heals_itself else math.inf
    return began, began + (usual if planned.lasts is None else planned.lasts)


def _overlaps(span: Span, others: Sequence[Span]) -> bool:
    return any(span[0] <= end and start <= span[1] for start, end in others)
