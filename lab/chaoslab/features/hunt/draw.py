"""Random schedules. A schedule is a scenario whose faults all heal."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Any, get_args

from chaoslab.config.errors import located
from chaoslab.config.times import Range
from chaoslab.faults.record import Anchor, Fault, FaultType, fault_types, log_uniform
from chaoslab.features.hunt.accepted import DOUBLE_TAP
from chaoslab.plan.plan import random_stream
from chaoslab.scenario.model import STACK_KEYS, DeviceMix, DeviceSettings, JobSettings, Scenario
from chaoslab.scenario.schema import KEYS
from chaoslab_clients.stacks import BROWSER_STACKS, MOBILE_STACKS, HttpVersion
from chaoslab_clients.strategy import Strategy

# On the usual link, a submit and the subscription after it are over within this time.
_SUBMIT_S = 0.7

# For each key that says what an app runs on, the values that a hunt may give it, plainest first.
Choices = Mapping[str, tuple[str, ...]]
ALL_CHOICES: Choices = {
    "http": get_args(HttpVersion),
    "mobile": MOBILE_STACKS,
    "browser": BROWSER_STACKS,
    "kind": get_args(DeviceMix),
}
_TABLES = STACK_KEYS | {"kind": "devices"}


def choices_of(source: Scenario, options: Mapping[str, str | None]) -> Choices:
    """All the choices, but for those that an option makes, or else the file."""
    choices = dict(ALL_CHOICES)
    for key, table in _TABLES.items():
        fixed = set()
        if typed := options.get(key):
            with located(f"--{key}"):
                fixed = {KEYS[f"[{table}]"][key](typed)}
        elif f"{table}.{key}" in source.stated:
            fixed = {getattr(getattr(each, table), key) for each in source.points or [source]}
        if fixed and "mixed" not in fixed:
            choices[key] = tuple(value for value in choices[key] if value in fixed)
    return choices


def with_key(schedule: Scenario, key: str, value: str) -> Scenario:
    """The schedule on another protocol or stack."""
    table = {_TABLES[key]: replace(getattr(schedule, _TABLES[key]), **{key: value})}
    return replace(schedule, **table)


def blank_schedule(source: Scenario, strategy: str) -> Scenario:
    """A schedule for the strategy alone, with the server and patience that it was tuned for."""
    return Scenario(
        name="found",
        duration=source.duration,
        strategies=source.strategies,
        compare=(strategy,),
        patience=source.patience,
        patience_after_faults=True,
        server=source.server,
        server_flaws=source.server_flaws,
    )


def may_have_key(schedule: Scenario) -> bool:
    """Whether its strategy sends an idempotency key, as far as the lab can know."""
    strategy = schedule.strategies[schedule.compare[0]]
    return not isinstance(strategy, Strategy) or strategy.idempotency_key


def draw_schedule(
    blank: Scenario,
    seed: int,
    number: int,
    choices: Choices = ALL_CHOICES,
    job_s: float = 0.0,
    without: Collection[str] = (),
) -> Scenario:
    """The schedule of that number. It does not depend on which were drawn before.

    `job_s` is the length of a target's job, which the target decides. `without` names kinds of
    fault to leave out, or `DOUBLE_TAP`.
    """
    random = random_stream(seed, "schedule", number)
    devices = _devices(random, choices["kind"])
    if not may_have_key(blank) or DOUBLE_TAP in without:
        # It would be a duplicate with no fault at all, and hide what the faults do.
        devices = replace(devices, tap_again_after=None)
    length = log_uniform(random, 0.2, 120)
    job = JobSettings(
        duration=Range(length, round(length * random.choice((1, 1.5)), 2)),
        failure_rate=random.choice((0.0, 0.0, 0.5, 1.0)),
        progress_events=random.choice((0, 1, 3, 10)),
    )
    if job_s:
        job, length = blank.job, job_s
    kinds = (_kind(seed, number, slot, devices, without) for slot in range(random.randint(1, 4)))
    faults = tuple(_fault(*kind, devices, length) for kind in kinds)
    schedule = replace(blank, devices=devices, job=job, faults=faults)
    for key in STACK_KEYS:
        value = random_stream(seed, "schedule", number, key).choice(choices[key])
        schedule = with_key(schedule, key, value)
    return schedule


def _devices(random: Random, allowed: Sequence[str]) -> DeviceSettings:
    count = random.randint(1, 3)
    kinds = [k for k in get_args(DeviceMix) if k in allowed and (count > 1 or k != "mixed")]
    devices = DeviceSettings(
        count, random.choice(kinds), start=Range(0.0, random.choice((0.0, 0.3, 3.0)))
    )
    if random.random() < 0.3:
        think = Range.exactly(log_uniform(random, 0.1, 30))
        devices = replace(
            devices, operations=random.randint(2, 3), think=think, overlap=random.random() < 0.5
        )
    if random.random() < 0.25:
        devices = replace(devices, tap_again_after=Range.exactly(log_uniform(random, 0.05, 30)))
    return devices


def _kind(
    seed: int, number: int, slot: int, devices: DeviceSettings, without: Collection[str]
) -> tuple[FaultType[Any, Any], Random]:
    """The kind of a schedule's fault, and the stream from which to draw the rest of that fault.

    Each kind bids from a stream of its own, and the highest wins. All that can hit these devices
    are equally likely, and a new kind changes only the faults that it wins.
    """
    hunted = [k for k in fault_types().values() if k.hunted and k.name not in without]
    hunted = [kind for kind in hunted if kind.can_hit(*devices.kinds())]
    bidders = [(kind, random_stream(seed, "schedule", number, slot, kind.name)) for kind in hunted]
    return max(bidders, key=lambda bidder: bidder[1].random())


def _fault(
    kind: FaultType[Any, Any], random: Random, devices: DeviceSettings, job_s: float
) -> Fault:
    after, at = _moment(random, job_s)
    if kind.hits.is_shared:
        fault = Fault(kind.name, Range.exactly(round(at + random.uniform(*devices.start), 2)))
    else:
        share = 0.5 if devices.count > 1 and random.random() < 0.25 else 1.0
        # A range gives each device a moment of its own.
        latest = round(at + random.choice((0, 0.2)), 2)
        fault = Fault(kind.name, Range(at, latest), share=share, after=after)
    if kind.takes_for and not (kind.heals_itself and random.random() < 0.3):
        fault = replace(fault, lasts=Range.exactly(log_uniform(random, 0.1, 300)))
    return replace(fault, options=kind.options.draw(random))


def _moment(random: Random, job_s: float) -> tuple[Anchor | None, float]:
    """When a fault begins: mostly in the narrow windows, which an even draw would seldom hit."""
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
