"""Random schedules. A schedule is a scenario whose faults all heal."""

import math
from dataclasses import replace
from random import Random
from typing import get_args

from chaoslab.plan.timeline import random_stream
from chaoslab.scenario.faults import BACK_AT_ONCE, INSTANT
from chaoslab.scenario.model import (
    SHARED,
    Anchor,
    Connections,
    DeviceMix,
    DeviceSettings,
    Expect,
    Fault,
    FaultKind,
    JobSettings,
    Range,
    Scenario,
)
from chaoslab_reports.history.expectations import Expectation

_NO_HARM = tuple(
    Expect(Expectation(metric, "==", 0))
    for metric in ("duplicate_jobs", "missed_terminal", "wrong_outcome", "lost", "overdue_jobs")
)
# On the pool, a worker's crash is a restart.
_KINDS = tuple(kind for kind in get_args(FaultKind) if kind != "worker-crash")
# On the usual link, a submit and the subscription after it are over within this time.
_SUBMIT_S = 0.7


def blank_schedule(source: Scenario, strategy: str) -> Scenario:
    """Takes the strategy, and the two things that it was tuned for: server and patience."""
    return Scenario(
        name="found",
        duration=source.duration,
        strategies={strategy: source.strategies[strategy]},
        compare=(strategy,),
        patience=source.patience,
        patience_after_faults=True,
        server=source.server,
        server_flaws={strategy: source.server_flaws[strategy]}
        if strategy in source.server_flaws
        else {},
        expect=_NO_HARM,
    )


def draw_schedule(blank: Scenario, seed: int, number: int) -> Scenario:
    """It depends on its own number, and not on which schedules were drawn before."""
    random = random_stream(seed, "schedule", number)
    devices = _devices(random)
    if not blank.strategies[blank.compare[0]].idempotency_key:
        # It would be a duplicate with no fault at all, and hide what the faults do.
        devices = replace(devices, tap_again_after=None)
    length = _spread(random, 0.2, 120)
    job = JobSettings(
        duration=Range(length, round(length * random.choice((1, 1.5)), 2)),
        failure_rate=random.choice((0.0, 0.0, 0.5, 1.0)),
        progress_events=random.choice((0, 1, 3, 10)),
    )
    faults = tuple(_fault(random, devices, length) for _ in range(random.randint(1, 4)))
    return replace(blank, devices=devices, job=job, faults=faults)


def _devices(random: Random) -> DeviceSettings:
    count = random.randint(1, 3)
    kinds = [kind for kind in get_args(DeviceMix) if count > 1 or kind != "mixed"]
    devices = DeviceSettings(
        count, random.choice(kinds), Range(0.0, random.choice((0.0, 0.3, 3.0)))
    )
    if random.random() < 0.3:
        think = _exactly(_spread(random, 0.1, 30))
        devices = replace(
            devices, operations=random.randint(2, 3), think=think, overlap=random.random() < 0.5
        )
    if random.random() < 0.25:
        devices = replace(devices, tap_again_after=_exactly(_spread(random, 0.05, 30)))
    return devices


def _fault(random: Random, devices: DeviceSettings, job_s: float) -> Fault:
    kind: FaultKind = random.choice(_KINDS)
    after, at = _moment(random, job_s)
    if kind in SHARED:
        fault = Fault(kind, _exactly(round(at + random.uniform(*devices.start), 2)))
    else:
        share = 0.5 if devices.count > 1 and random.random() < 0.25 else 1.0
        # A range gives each device a moment of its own.
        latest = round(at + random.choice((0, 0.2)), 2)
        fault = Fault(kind, Range(at, latest), share=share, after=after)
    if kind not in INSTANT and not (kind in BACK_AT_ONCE and random.random() < 0.3):
        fault = replace(fault, lasts=_exactly(_spread(random, 0.1, 300)))
    if kind == "suspend":
        fault = replace(fault, connections=random.choice(get_args(Connections)))
    if kind == "network":
        changed = random.sample(("rtt", "loss", "bandwidth"), random.randint(1, 2))
        fault = replace(
            fault,
            rtt=_spread(random, 0.2, 12) if "rtt" in changed else None,
            loss=random.randint(1, 20) / 20 if "loss" in changed else None,
            bandwidth=1000.0 * round(_spread(random, 2, 500)) if "bandwidth" in changed else None,
        )
    return fault


def _moment(random: Random, job_s: float) -> tuple[Anchor | None, float]:
    """Mostly in the narrow windows, which an even draw over the run would seldom hit."""
    aims: list[tuple[Anchor | None, float]] = [
        (None, 0.0),  # in force before the tap
        ("tap", random.uniform(0, _SUBMIT_S)),
        ("tap", random.uniform(0, _SUBMIT_S)),
        ("accepted", random.uniform(0, 0.3)),  # while it subscribes
        ("tap", job_s + random.uniform(0, _SUBMIT_S)),  # as the job ends
        ("tap", random.uniform(0, job_s)),
        (None, random.uniform(0, job_s)),
        (None, random.uniform(0, job_s + 60)),  # as it recovers from another fault
    ]
    after, at = random.choice(aims)
    return after, round(at, 2)


def _spread(random: Random, low: float, high: float) -> float:
    """Even on a logarithmic scale, so that blips are as likely as long spells."""
    return round(math.exp(random.uniform(math.log(low), math.log(high))), 2)


def _exactly(seconds: float) -> Range:
    return Range(seconds, seconds)
