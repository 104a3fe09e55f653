"""Who taps when, and which fault hits whom. It depends on the scenario and the seed alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from chaoslab.config.times import Range
from chaoslab.faults.record import Fault
from chaoslab.runtime.chance import sparse_random
from chaoslab.scenario.model import Scenario
from chaoslab_reports.history.events import DeviceKind


@dataclass(frozen=True, slots=True)
class PlannedOperation:
    """One tap of a person, and the job that it asks for."""

    id: str
    tap_at: float
    tap_again_after: float | None
    job_duration: float
    job_fails: bool
    poisoned: bool


@dataclass(frozen=True, slots=True)
class PlannedFault:
    """A fault with the times that were drawn for one device, or for the system."""

    index: int  # in the scenario's faults
    fault: Fault
    at: float
    lasts: float | None


@dataclass(frozen=True, slots=True)
class PlannedDevice:
    """All that is to happen on one device."""

    index: int
    kind: DeviceKind
    operations: list[PlannedOperation]
    faults: list[PlannedFault]


@dataclass(frozen=True, slots=True)
class Plan:
    """All that is to happen in a run. Every strategy and engine gets the same."""

    devices: list[PlannedDevice]
    system_faults: list[PlannedFault]


def random_stream(seed: int, *purpose: object) -> Random:
    """Random numbers for one purpose alone, so that a draw for one never shifts another."""
    return Random(_seed_for(seed, *purpose))


def sparse_stream(seed: int, *purpose: object) -> Random:
    """The same numbers as `random_stream`, for a holder that may draw few or none."""
    return sparse_random(_seed_for(seed, *purpose))


def _seed_for(*parts: object) -> str:
    return "/".join(map(str, parts))


def make_plan(scenario: Scenario, seed: int) -> Plan:
    devices = [
        PlannedDevice(index, kind, _operations(scenario, seed, index), [])
        for index, kind in enumerate(scenario.devices.kinds())
    ]
    system_faults = []
    for index, fault in enumerate(scenario.faults):
        if fault.type.hits.is_shared:
            system_faults.append(time_fault(index, fault, random_stream(seed, "fault", index)))
            continue
        in_reach = [device for device in devices if fault.type.can_hit(device.kind)]
        count = max(1, round(fault.share * len(in_reach)))
        for device in random_stream(seed, "victims", index).sample(in_reach, count):
            random = random_stream(seed, device.index, "fault", index)
            device.faults.append(time_fault(index, fault, random))
    return Plan(devices, system_faults)


def message_times(operation: PlannedOperation, every: float, seed: int) -> Iterator[float]:
    """When the person writes, from the tap to the job's planned end. They keep no steady beat."""
    random, at = random_stream(seed, operation.id, "messages"), 0.0
    while (at := round(at + every * random.uniform(0.5, 1.5), 3)) < operation.job_duration:
        yield at


def _draw(span: Range, random: Random) -> float:
    """A time in milliseconds. An exact one keeps its microseconds, for a race may turn on them."""
    return round(random.uniform(span.low, span.high), 6 if span.low == span.high else 3)


def time_fault(index: int, fault: Fault, random: Random) -> PlannedFault:
    at = _draw(fault.at, random)
    lasts = _draw(fault.lasts, random) if fault.lasts else fault.options.own_time()
    return PlannedFault(index, fault, at, lasts)


def _operations(scenario: Scenario, seed: int, device: int) -> list[PlannedOperation]:
    devices, job = scenario.devices, scenario.job
    taps, jobs = random_stream(seed, device, "taps"), random_stream(seed, device, "jobs")
    again, poison = sparse_stream(seed, device, "again"), sparse_stream(seed, device, "poison")
    operations: list[PlannedOperation] = []
    at = _draw(devices.start, taps)
    while len(operations) < devices.operations and at < scenario.duration:
        operation = PlannedOperation(
            id=f"d{device}-{len(operations) + 1}",
            tap_at=at,
            tap_again_after=devices.tap_again_after and _draw(devices.tap_again_after, again),
            job_duration=_draw(job.duration, jobs),
            job_fails=jobs.random() < job.failure_rate,
            poisoned=job.poison_rate > 0 and poison.random() < job.poison_rate,
        )
        operations.append(operation)
        # From the job's planned end and not from the screen, so that strategies tap alike.
        at += _draw(devices.think, taps) + (0 if devices.overlap else operation.job_duration)
    return operations
