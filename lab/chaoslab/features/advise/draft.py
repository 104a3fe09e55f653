"""The scenario that tests a workload, with all that had to be assumed to make it."""

import math
from dataclasses import dataclass, replace

from chaoslab.config.times import Range, write_range, write_time
from chaoslab.features.advise import sizing
from chaoslab.features.advise.advice import STRATEGIES
from chaoslab.features.advise.faults import (
    BACK_AFTER_S,
    STAYS_S,
    absence,
    absence_note,
    network_fault_notes,
    with_network_faults,
)
from chaoslab.features.advise.workload import Workload
from chaoslab.scenario.model import DeviceSettings, JobSettings, MessageSettings, Scenario

# Time for a slow submit, and then for patience to run out, so that every operation is decided.
_AFTER_THE_JOB_S = 180.0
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
            f"in for yours. Harms and costs are for those, not for {write_range(workload.job)}. "
            "What happens once, such as a handshake or a fallback, weighs more in them."
        ]
    count = sizing.device_count(scenario, devices)
    scenario = replace(scenario, devices=replace(scenario.devices, count=count))
    if workload.waits:
        scenario = with_network_faults(scenario, workload, seed)
        notes += network_fault_notes(scenario, workload, seed)
    else:
        notes.append(absence_note(scenario.faults[0]))
    if events := scenario.job.progress_events * (not scenario.job.progress_every):
        notes.append(f"Progress events in each job: {events}.")
    if workload.proxy.buffering == "nginx":
        notes.append("The server sends X-Accel-Buffering: no, and does not compress its streams.")
    beat = scenario.server.heartbeat
    if (idle := workload.proxy.idle_timeout) and idle <= beat:
        notes.append(
            f"Heartbeats and long polls wait {write_time(beat)}, so the proxy cuts quiet streams. "
            "To try shorter ones, set `heartbeat` and `long_poll_hold` under [server] in the file."
        )
    return Draft(scenario, tuple(notes), shortened=job != full)


def _scaled(job: Range, factor: float) -> Range:
    return Range(round(job.low * factor, 3), round(job.high * factor, 3))


def _scenario(workload: Workload, compare: tuple[str, ...], job: Range) -> Scenario:
    faults = () if workload.waits else (absence(workload, job),)
    away = STAYS_S + BACK_AFTER_S if faults else 0
    # Only a two-way run follows each message, so one whose person never writes measures "down".
    up_every = workload.up_every or (NO_MESSAGE_UP_S if workload.down_every else None)
    return Scenario(
        name="workload",
        description=f"The usual advice picks {compare[0]} for this workload",
        duration=float(math.ceil(job.high + away + _AFTER_THE_JOB_S)),
        strategies=STRATEGIES,
        compare=compare,
        devices=DeviceSettings(kind=workload.app),
        job=_job(workload, job),
        messages=MessageSettings(every=up_every),
        network=workload.link,
        proxy=workload.proxy,
        faults=faults,
    )


def _job(workload: Workload, job: Range) -> JobSettings:
    if workload.down_every:
        return JobSettings(job, progress_every=workload.down_every)
    if workload.progress is not None:
        return JobSettings(job, progress_events=workload.progress)
    if workload.up_every or not workload.waits:
        return JobSettings(job, progress_events=0)
    # Nobody reads a progress bar that moves more than once a second.
    return JobSettings(job, progress_events=min(JobSettings.progress_events, int(sum(job) / 2)))
