"""Makes a harmful schedule as small and as plain as it can be while it still does harm."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

from chaoslab.config.times import Range
from chaoslab.faults.record import Fault, plainer_times
from chaoslab.features.hunt.draw import ALL_CHOICES, Choices, with_key
from chaoslab.features.hunt.server import REFERENCE, REPLAY_SEED, Server
from chaoslab.features.hunt.trial import Trial, try_schedule
from chaoslab.plan.plan import make_plan
from chaoslab.scenario.model import STACK_KEYS, DeviceSettings, JobSettings, Scenario
from chaoslab.scenario.write import changed_keys


def shrink(trial: Trial, choices: Choices = ALL_CHOICES, server: Server = REFERENCE) -> Trial:
    """The plainest schedule that still does harm. None is tried twice, so this ends.

    Harm never shrinks into what is counted apart, nor the other way round.
    """
    tried = set()
    while True:
        for schedule in _plainer(trial, choices):
            key: object = schedule.devices, schedule.job, schedule.faults, schedule.network
            if server.target:
                # It decides what its jobs are like. Its runs cost more, so no step is tried twice.
                schedule = replace(schedule, job=trial.schedule.job)
                key = _keys(schedule) ^ _keys(trial.schedule)
            if key in tried:
                continue
            tried.add(key)
            can_hit = all(f.type.can_hit(*schedule.devices.kinds()) for f in schedule.faults)
            if schedule == trial.schedule or not can_hit:
                continue
            other = try_schedule(schedule, server)
            if other.harmed and other.apart == trial.apart:
                trial = other
                break
        else:
            return trial


def _keys(schedule: Scenario) -> frozenset[tuple[str, object]]:
    return frozenset(changed_keys(schedule, schedule.compare[0]).items())


def _plainer(trial: Trial, choices: Choices) -> Iterator[Scenario]:
    """Schedules that are one step plainer, the biggest steps first."""
    schedule, faults = trial.schedule, trial.schedule.faults
    yield from _harmed_device_alone(trial)
    for count in range(1, schedule.devices.count):
        for kind in ("web", "mobile") if schedule.devices.kind == "mixed" else ():
            yield replace(schedule, devices=replace(schedule.devices, count=count, kind=kind))
        yield replace(schedule, devices=replace(schedule.devices, count=count))
    for size in range(len(faults)):
        for fewer in combinations(faults, size):
            yield replace(schedule, faults=fewer)
    for key in STACK_KEYS:
        yield with_key(schedule, key, choices[key][0])
    for change in _device_changes(schedule.devices):
        yield replace(schedule, devices=replace(schedule.devices, **change))
    for index, fault in enumerate(faults):
        for change in _fault_changes(fault):
            changed = (*faults[:index], replace(fault, **change), *faults[index + 1 :])
            yield replace(schedule, faults=changed)
    for change in _job_changes(schedule.job):
        yield replace(schedule, job=replace(schedule.job, **change))


def _harmed_device_alone(trial: Trial) -> Iterator[Scenario]:
    """The harmed device alone, with the times that were drawn for it in place of the ranges."""
    assert trial.harmed
    schedule = trial.schedule
    plan = make_plan(schedule, REPLAY_SEED)
    device = plan.devices[trial.harmed.device]
    operation = next(each for each in device.operations if each.id == trial.harmed.id)
    tap = device.operations[0].tap_at
    yield replace(
        schedule,
        devices=replace(schedule.devices, count=1, kind=device.kind, start=Range.exactly(tap)),
        job=replace(
            schedule.job,
            duration=Range.exactly(operation.job_duration),
            failure_rate=float(operation.job_fails),
        ),
        faults=tuple(
            replace(planned.fault, at=Range.exactly(planned.at), share=1.0)
            for planned in sorted(device.faults + plan.system_faults, key=lambda each: each.index)
        ),
    )


def _device_changes(devices: DeviceSettings) -> Iterator[dict[str, Any]]:
    yield {"operations": 1, "think": DeviceSettings.think, "overlap": False}
    yield {"operations": min(devices.operations, 2)}
    yield {"tap_again_after": None}
    for key in ("start", "think", "tap_again_after"):
        span = getattr(devices, key)
        if span and span != getattr(DeviceSettings, key):
            yield from ({key: plainer} for plainer in _plainer_ranges(span))


def _job_changes(job: JobSettings) -> Iterator[dict[str, Any]]:
    yield {"failure_rate": JobSettings.failure_rate}
    yield {"progress_events": JobSettings.progress_events}
    yield from ({"duration": span} for span in _plainer_ranges(job.duration) if span.low)


def _fault_changes(fault: Fault) -> Iterator[dict[str, Any]]:
    yield from ({"share": 1.0}, {"after": None})
    yield from ({"options": options} for options in fault.options.plainer())
    yield from ({"at": span} for span in _plainer_ranges(fault.at))
    # Any other kind would never heal without its `for`.
    if fault.type.heals_itself:
        yield {"lasts": None}
    if fault.lasts:
        yield from ({"lasts": span} for span in _plainer_ranges(fault.lasts) if span.low)


def _plainer_ranges(span: Range) -> list[Range]:
    times = plainer_times(span.low) if span.low == span.high else span
    return [Range.exactly(time) for time in times]
