"""The scenario that tests a workload, with all that had to be assumed to make it."""

import math
from dataclasses import dataclass, replace

from chaoslab.advise import sizing
from chaoslab.advise.advice import STRATEGIES
from chaoslab.advise.workload import Workload
from chaoslab.plan import make_plan
from chaoslab.scenario.model import Devices, Fault, FaultKind, Job, Messages, Range, Scenario
from chaoslab.scenario.times import write_range, write_time
from chaoslab_reports.wording import percent

# Time for a slow submit, and then for patience to run out, so that every operation is decided.
_AFTER_THE_JOB_S = 180.0
_STAYS_S = 2.0
_BACK_AFTER_S = 60.0
_SPREAD = 0.1
NO_MESSAGE_UP_S = 7 * 86_400.0


@dataclass(frozen=True)
class Draft:
    scenario: Scenario
    notes: tuple[str, ...]
    shortened: bool  # its jobs stand in for longer ones


def draft_scenario(
    workload: Workload, compare: tuple[str, ...], *, devices: int | None, seed: int
) -> Draft:
    job, notes = workload.job, []
    if job.low == job.high:
        # A job of exactly 30 s would end just as a 5 s poll asks, every time.
        job = _scaled(Range(job.low * (1 - _SPREAD), job.high * (1 + _SPREAD)), 1)
        notes = [f"Jobs take {write_range(job)}, so that no timer keeps step with their end."]
    scenario = _scenario(workload, compare, job)
    full = job
    while workload.message_every and not sizing.has_room(scenario):
        shorter = _scaled(job, 0.9)
        if sum(shorter) / 2 < max(sizing.SHORTEST_STAND_IN_S, 10 * workload.message_every):
            break
        job = Range(float(math.floor(shorter.low)), float(math.floor(shorter.high)))
        scenario = _scenario(workload, compare, job)
    if job != full:
        notes = [
            f"To keep the run short, jobs of {write_range(job)} with the same message rate stand "
            f"in for yours. Harms and costs are for those, and not for {write_range(workload.job)}."
        ]
    count = sizing.device_count(scenario, devices)
    scenario = replace(scenario, devices=replace(scenario.devices, count=count))
    if workload.waits:
        scenario = _with_network_faults(scenario, workload, seed)
        notes += _fault_notes(scenario, workload)
    else:
        notes.append(_absence_note(scenario.faults[0]))
    if events := scenario.job.progress_events * (not scenario.job.progress_every):
        notes.append(f"Progress events in each job: {events}.")
    if workload.proxy.buffering == "nginx":
        notes.append("The server sends X-Accel-Buffering: no, and does not compress its streams.")
    return Draft(scenario, tuple(notes), shortened=job != full)


def _scaled(job: Range, factor: float) -> Range:
    return Range(round(job.low * factor, 3), round(job.high * factor, 3))


def _scenario(workload: Workload, compare: tuple[str, ...], job: Range) -> Scenario:
    faults = () if workload.waits else (_absence(workload, job),)
    away = _STAYS_S + _BACK_AFTER_S if faults else 0
    # Only a two-way run follows each message, so one whose person never writes measures "down".
    up_every = workload.up_every or (NO_MESSAGE_UP_S if workload.down_every else None)
    return Scenario(
        name="workload",
        description=f"The usual advice picks {compare[0]} for this workload",
        duration=float(math.ceil(job.high + away + _AFTER_THE_JOB_S)),
        strategies=STRATEGIES,
        compare=compare,
        devices=Devices(kind=workload.app),
        job=_job(workload, job),
        messages=Messages(every=up_every),
        network=workload.link,
        proxy=workload.proxy,
        faults=faults,
    )


def _job(workload: Workload, job: Range) -> Job:
    if workload.down_every:
        return Job(job, progress_every=workload.down_every)
    if workload.progress is not None:
        return Job(job, progress_events=workload.progress)
    if workload.up_every or not workload.waits:
        return Job(job, progress_events=0)
    # Nobody reads a progress bar that moves more than once a second.
    return Job(job, progress_events=min(Job.progress_events, int(sum(job) / 2)))


def _absence(workload: Workload, job: Range) -> Fault:
    # It must leave before even a short job ends, or there would be nothing to come back for.
    stays, away = min(_STAYS_S, round(job.low / 4, 3)), job.high + _BACK_AFTER_S
    kind: FaultKind = "suspend" if workload.app == "mobile" else "kill"
    return Fault(kind, Range(stays, stays), Range(away, away), after="accepted")


def _absence_note(fault: Fault) -> str:
    assert fault.lasts
    leaves = "The app is suspended" if fault.kind == "suspend" else "The tab is closed"
    return (
        f"{leaves} {write_range(fault.at)} after its job is accepted, and is back "
        f"{write_range(fault.lasts)} later, when the job is over. If it came back sooner, "
        "on-return would not learn the end until its next return."
    )


def _with_network_faults(scenario: Scenario, workload: Workload, seed: int) -> Scenario:
    """Each hits the share of devices that would meet it during a job, at its assumed rate."""
    longest, count = scenario.job.duration.high, scenario.devices.count
    faults = []
    for kind, gap in workload.preset.mean_gaps.items():
        share = round(1 - math.exp(-longest / gap), 4)
        if round(share * count):
            faults.append(Fault(kind, Range(0.0, longest), share=share, after="tap"))
    while True:
        scenario = replace(scenario, faults=tuple(faults))
        met = {
            hit.index
            for device in make_plan(scenario, seed).devices
            for hit in device.faults
            if hit.at < device.operations[0].job_duration
        }
        if len(met) == len(faults):
            return scenario
        # One that met no job would make every run inconclusive.
        faults = [fault for index, fault in enumerate(faults) if index in met]


def _fault_notes(scenario: Scenario, workload: Workload) -> list[str]:
    count = scenario.devices.count
    hit = {fault.kind: fault.share for fault in scenario.faults}
    return [
        f"A {kind} about every {write_time(gap)}: "
        + (
            f"{percent(hit[kind])} of devices get one, "
            f"here {round(hit[kind] * count):,} of {count:,}."
            if kind in hit
            else "too rare to meet a job in this sample, so it is not tested."
        )
        for kind, gap in workload.preset.mean_gaps.items()
    ]
