"""The scenarios of a workload: calm, and with one fault forced on every device."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from chaoslab.config.times import Range
from chaoslab.faults.lost_response import LostResponseOptions
from chaoslab.faults.record import Fault
from chaoslab.features.advise.rates import FAULTS, OUTAGE_S, FaultName
from chaoslab.features.advise.settings import Settings, devices_on
from chaoslab.features.advise.workload import Workload
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import without_file
from chaoslab.scenario.model import JobSettings, MessageSettings, Scenario
from chaoslab.scenario.write import write_scenario
from chaoslab_clients.strategy import BUILT_IN
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.history.index import FaultWindow
from chaoslab_reports.history.spans import merge, time_outside

Situation = FaultName | Literal["calm"]

RECOMMENDED = "recommended"
UNGUARDED = ("as-advised", "naive")
STAYS_S, BACK_AFTER_S = 2.0, 60.0  # where nobody waits
LOST_RESPONSE = Fault("lost-response", options=LostResponseOptions(answers=1))

# After patience has run out, time for a late result to come and so be told from none.
_GRACE_S = 120.0
_NO_MESSAGE_UP_S = 7 * 86_400.0
_ONE_WAY = (
    "[messages] has a gap so long that the person never writes. It is there because only a "
    "two-way run measures the loss and delay of the job's messages."
)
_SAVED_DEVICES = 100
_DESCRIPTIONS: dict[Situation, str] = {
    "calm": "No fault",
    "nat-drop": "Every device's connections go silent, at any moment of its job",
    "handover": "Every device changes network, at any moment of its job",
    "background": "Every app goes to the background, where its connections die",
    "lost-response": "The answer to every first submit is lost",
    "outage": "The gateway answers 502 for a minute",
}


class Option(NamedTuple):
    """A pattern whose harm is measured. One of UNGUARDED takes only its protocol and heartbeat."""

    name: str
    settings: Settings


def situations(workload: Workload) -> list[Situation]:
    happening = {rate.fault for rate in workload.rates if rate.happens}
    return ["calm", *(fault for fault in FAULTS if fault in happening)]


def under_way_s(workload: Workload, job_s: float) -> float:
    """For how long after its tap a fault can meet an operation, if it is not held up."""
    return job_s + 4 * workload.link.rtt if workload.waits else 2.5 * workload.link.rtt


def job_settings(workload: Workload, job: Range) -> JobSettings:
    """Jobs of that length, with news as frequent as in the workload's own."""
    if workload.down_every:
        return JobSettings(job, progress_every=_gap_within(job, workload.down_every))
    # Nobody reads a progress bar that moves more than once a second.
    usual = min(JobSettings.progress_events, int(sum(workload.job) / 2))
    if workload.progress is not None:
        usual = workload.progress
    elif workload.up_every or not workload.waits:
        usual = 0
    return JobSettings(job, progress_events=math.ceil(usual * job.high / workload.job.high))


def scenario_of(
    workload: Workload, settings: Settings, job: JobSettings, *faults: Fault, count: int = 1
) -> Scenario:
    """The workload on those settings' protocol and heartbeat. It has no strategy of its own."""
    faults += () if workload.waits else (_absence(workload, job.duration),)
    held_up = sum(fault.at.high + (fault.lasts.high if fault.lasts else 0) for fault in faults)
    # Only a two-way run follows each message, so one whose person never writes measures "down".
    up_every = _NO_MESSAGE_UP_S if workload.down_every else None
    if workload.up_every:
        up_every = _gap_within(job.duration, workload.up_every)
    return Scenario(
        name="workload",
        duration=float(math.ceil(job.duration.high + held_up + workload.patience + _GRACE_S)),
        strategies=BUILT_IN,
        patience=workload.patience,
        devices=devices_on(*(workload.stacks_of(kind)[0] for kind in workload.mix), count=count),
        job=job,
        messages=MessageSettings(every=up_every),
        server=settings.server(),
        network=workload.network_on(settings.http),
        proxy=workload.proxy,
        faults=faults,
    )


def trial_specs(
    workload: Workload, options: Sequence[Option], job: Range, *, devices: int, seed: int
) -> Iterator[tuple[Situation, RunSpec]]:
    """A run of each option in each situation. Each has a file, since heartbeats differ."""
    for situation in situations(workload):
        faults = [] if situation == "calm" else [_forced(workload, situation, job)]
        for option in options:
            settings = job_settings(workload, job)
            scenario = scenario_of(workload, option.settings, settings, *faults, count=devices)
            if situation == "outage":
                taps = Range(0.0, faults[0].at.high + OUTAGE_S - 1)
                spread = replace(scenario.devices, start=taps)
                scenario = replace(scenario, devices=spread, duration=scenario.duration + OUTAGE_S)
            text = _text(replace(scenario, description=_DESCRIPTIONS[situation]), [option])
            name = f"{situation}-{option.name}"
            yield situation, RunSpec(without_file(text, name), option.name, seed=seed)


def saved_text(workload: Workload, settings: Settings, job: Range, command: str) -> str:
    """A scenario to keep and edit: the recommendation and `as-advised`, with faults on devices."""
    own = [each for each in situations(workload) if each != "calm" and each != "outage"]
    faults = (replace(_forced(workload, each, job), share=0.25) for each in own)
    scenario = scenario_of(
        workload, settings, job_settings(workload, job), *faults, count=_SAVED_DEVICES
    )
    notes = [
        "The network's figures are assumptions: put in your own. Each fault hits a quarter of the "
        "devices, which is enough to measure it and is not its real rate.",
        *[_ONE_WAY] * (scenario.messages.every == _NO_MESSAGE_UP_S),
    ]
    lines = [f"From: {command}", *(line for note in notes for line in textwrap.wrap(note, 98))]
    scenario = replace(scenario, description="The recommended settings, and no safeguards")
    options = [Option(RECOMMENDED, settings), Option(UNGUARDED[0], settings)]
    return "".join(f"# {line}\n" for line in lines) + "\n" + _text(scenario, options)


def added_wait(operation: Operation, job_s: float, windows: Sequence[FaultWindow]) -> float:
    """How long the person waited, beyond the job itself and any time away or cut off.

    It is infinite if the true end was never shown.
    """
    done, shown = operation.server_done_at, operation.shown_at
    if operation.wait_s == math.inf or done is None or shown is None:
        return math.inf
    excused = merge(
        (each.began.at, each.end)
        for each in windows
        if each.began.device in (None, operation.device)
        and (each.began.background or each.began.cuts_off)
    )
    before = time_outside(operation.submitted_at, done - job_s, excused)
    return before + time_outside(done, shown, excused)


def _gap_within(job: Range, gap: float) -> float:
    """The gap between messages, cut so that even a shortened job has one to lose."""
    return min(gap, round(job.high / 2, 3))


def _text(scenario: Scenario, options: Sequence[Option]) -> str:
    names = ", ".join(f'"{each.name}"' for each in options)
    tables = [
        each.settings.strategy_table(each.name) for each in options if each.name not in BUILT_IN
    ]
    return "\n".join([f"compare = [{names}]", write_scenario(scenario), *tables]) + "\n"


def _forced(workload: Workload, fault: FaultName, job: Range) -> Fault:
    meanwhile = Range(0.0, round(under_way_s(workload, job.high), 3))
    match fault:
        case "lost-response":
            return LOST_RESPONSE
        case "outage":  # taps come from a job's length before it until it ends
            return Fault("outage", Range.exactly(meanwhile.high), Range.exactly(OUTAGE_S))
        case "background":
            return Fault("suspend", meanwhile, Range.exactly(workload.away), after="tap")
        case _:
            return Fault(fault, meanwhile, after="tap")


def _absence(workload: Workload, job: Range) -> Fault:
    """The app's going away, where nobody waits."""
    # It must leave before even a short job ends, or there would be nothing to come back for.
    stays, away = min(STAYS_S, round(job.low / 4, 3)), math.ceil(job.high) + BACK_AFTER_S
    kind = "suspend" if "mobile" in workload.mix else "kill"
    return Fault(kind, Range.exactly(stays), Range.exactly(away), after="accepted")
