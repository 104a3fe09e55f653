"""The faults that a workload brings: those of its network, or the app's going away."""

import math
from collections import Counter
from dataclasses import replace

from chaoslab.config.times import Range, write_range, write_time
from chaoslab.faults.model import Fault
from chaoslab.features.advise.workload import Workload
from chaoslab.plan.timeline import PlannedFault, make_plan
from chaoslab.scenario.model import Scenario
from chaoslab_reports.wording import counted

STAYS_S = 2.0
BACK_AFTER_S = 60.0


def absence(workload: Workload, job: Range) -> Fault:
    # It must leave before even a short job ends, or there would be nothing to come back for.
    stays, away = min(STAYS_S, round(job.low / 4, 3)), math.ceil(job.high) + BACK_AFTER_S
    kind = "suspend" if workload.app == "mobile" else "kill"
    return Fault(kind, Range(stays, stays), Range(away, away), after="accepted")


def absence_note(fault: Fault) -> str:
    assert fault.lasts
    leaves = "The app is suspended" if fault.kind == "suspend" else "The tab is closed"
    return (
        f"{leaves} {write_range(fault.at)} after its job is accepted, and is back "
        f"{write_range(fault.lasts)} later, when the job is over. If it came back sooner, "
        "on-return would not learn the end until its next return."
    )


def with_network_faults(scenario: Scenario, workload: Workload, seed: int) -> Scenario:
    """At their assumed rates. A fault hits a device once, so a long job needs several in turn."""
    longest, count = scenario.job.duration.high, scenario.devices.count
    faults = []
    for kind, gap in workload.preset.mean_gaps.items():
        turns = math.ceil(longest / gap)
        each = longest / turns
        if round((share := round(each / gap, 4)) * count):
            spans = (Range(round(n * each, 3), round((n + 1) * each, 3)) for n in range(turns))
            faults += [Fault(kind, at, share=share, after="tap") for at in spans]
    while True:
        scenario = replace(scenario, faults=tuple(faults))
        met = {hit.index for hit in _hits_on_jobs(scenario, seed)}
        if len(met) == len(faults):
            return scenario
        # One that met no job would make every run inconclusive.
        faults = [fault for index, fault in enumerate(faults) if index in met]


def network_fault_notes(scenario: Scenario, workload: Workload, seed: int) -> list[str]:
    hits = Counter(hit.fault.kind for hit in _hits_on_jobs(scenario, seed))
    jobs = counted(scenario.devices.count, "job")
    return [
        f"A {kind} about every {write_time(gap)} on each device: "
        + (
            f"{hits[kind]:,} in the course of these {jobs}."
            if hits[kind]
            else f"none in the course of these {jobs}, so it is not tested."
        )
        for kind, gap in workload.preset.mean_gaps.items()
    ]


def _hits_on_jobs(scenario: Scenario, seed: int) -> list[PlannedFault]:
    return [
        hit
        for device in make_plan(scenario, seed).devices
        for hit in device.faults
        if hit.at < device.operations[0].job_duration
    ]
