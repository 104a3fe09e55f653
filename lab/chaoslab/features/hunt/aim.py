"""Schedules aimed at the moments where races live, which are far too brief to hit by chance.

Runs repeat exactly. So a schedule is first played without its aimed fault, to see when the submit
arrives or the job ends, and the fault is then put there. The file has only plain times.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from random import Random
from typing import TypeVar

from chaoslab.config.times import Range
from chaoslab.engines.sim.engine import simulate
from chaoslab.faults.deploy import DeployOptions
from chaoslab.faults.record import Fault, log_uniform
from chaoslab.faults.slow_server import SlowServerOptions
from chaoslab.features.hunt.accepted import DAY_AWAY, DOUBLE_TAP, left_out
from chaoslab.features.hunt.draw import may_have_key
from chaoslab.features.hunt.server import Server
from chaoslab.features.hunt.trial import time_needed
from chaoslab.scenario.model import Scenario
from chaoslab.scenario.write import write_scenario
from chaoslab_reports.history import events as h

Item = TypeVar("Item")

LONGEST_ABSENCE_S = 23 * 3600.0  # a sound server may forget a key or a result after a day
# An app boots at midnight. Absences that begin after these uptimes both span a midnight and a day
# of uptime, and in one of them any daily clean-up meets a key that is at least 11 hours old.
NIGHT_UPTIME_S, NOON_UPTIME_S = 1.5 * 3600, 13.5 * 3600
_DELAY_S = SlowServerOptions.delay
_WRITE_IN_DELAYS = 6
# In turn. A submit comes most often, since it has a gap after each thing that it stores.
_RESTART_AT = ("job", "answer", "submit", "end", "submit", "after", "submit", "answer", "end")
_BRIEF_S, _NEARBY_RTT_S = 1.0, 0.002
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Moments:
    """When things happened at the gateway, in the run of one operation."""

    submitted: float
    answered: float
    requests: tuple[float, ...]  # after that
    ended: float  # as closely as its stream or its status tells
    told: float  # the end left for the device


class ScoutingFailed(Exception):
    """A run that was only meant to time things went wrong, and so is worth judging itself."""

    def __init__(self, schedule: Scenario) -> None:
        self.schedule = schedule


@dataclass(frozen=True)
class Shot:
    """One try at an aim."""

    calm: Scenario  # one device, one operation and no fault
    server: Server
    number: int  # among the tries of this aim and strategy, from 0
    shift: float  # the same for all of those, and another for each seed
    random: Random
    delay: float = _DELAY_S  # of its slow spell

    def between(self, low: float, high: float) -> float:
        """A time in that span. Each try falls into the widest gap that the earlier ones left."""
        return round(low + (high - low) * ((self.shift + self.number * _GOLDEN) % 1), 6)

    def may_use(self, *names: str) -> bool:
        return left_out(self.server.accept).isdisjoint(names)

    def having(self, *faults: Fault) -> Scenario:
        return replace(self.calm, faults=faults)

    def scout(self, *faults: Fault) -> Moments:
        """The moments of a run with these faults. Raises ScoutingFailed."""
        schedule = self.having(*faults)
        duration = time_needed(schedule, self.server)
        if moments := _scout(self.server, write_scenario(replace(schedule, duration=duration))):
            return moments
        raise ScoutingFailed(schedule)

    def slow(
        self, around: float, *, wanted: bool = True, writes: bool = False
    ) -> tuple[Fault, ...]:
        """A slow spell, in which a gap of one `await` is wide enough to hit, for an app."""
        if not (wanted and self.server.target):
            return ()
        spell = _lasting("slow-server", max(0, math.floor(around - 1)), math.ceil(around + 2))
        options = SlowServerOptions(self.delay, round(_WRITE_IN_DELAYS * self.delay * writes, 4))
        return (replace(spell, options=options),)

    def varied(self, slow: tuple[Fault, ...]) -> tuple[Fault, ...]:
        """A slow spell that begins a little later, and so draws other delays."""
        later = self.number % 100 / 1000
        return tuple(
            replace(each, at=Range.exactly(round(each.at.low + later, 3))) for each in slow
        )


# Gives None where it cannot be tried.
Aim = Callable[[Shot], Scenario | None]


def in_turn(rota: Sequence[Item], number: int) -> tuple[Item, int]:
    """The item whose turn it is, counting from 0, and how many turns it has had before."""
    rounds, place = divmod(number, len(rota))
    return rota[place], rounds * rota.count(rota[place]) + rota[:place].count(rota[place])


@lru_cache(maxsize=1024)
def _scout(server: Server, text: str) -> Moments | None:
    try:
        spec = server.spec_of(text)
        events = simulate(spec)
    except Exception:
        return None  # its trial says what went wrong

    def first(*kinds: type[h.Event]) -> float | None:
        return next((event.at for event in events if isinstance(event, kinds)), None)

    submitted, answered = first(h.SubmitForwarded, h.JobCreated), first(h.SubmitAnswered)
    ended, shown = first(h.JobEnded), first(h.EndShown)
    if submitted is None or answered is None or ended is None or shown is None:
        return None
    later = (e.at for e in events if isinstance(e, h.RequestSeen) and e.at > answered)
    return Moments(submitted, answered, tuple(later), ended, shown - spec.scenario.network.rtt / 2)


def _lasting(kind: str, since: float, until: float) -> Fault:
    since = round(float(since), 6)
    return Fault(kind, Range.exactly(since), Range.exactly(round(until - since, 6)))


def _just_before(moment: float) -> float:
    return max(0.0, math.floor(moment * 100 - 1) / 100)


def two_submits(shot: Shot) -> Scenario | None:
    """Two taps whose submits reach the server at one instant, or one while the other is served."""
    target = shot.server.target
    has_key = may_have_key(shot.calm) and (not target or target.submit.has_key)
    if not (has_key and shot.may_use(DOUBLE_TAP, "key-concurrent")):
        return None
    calm = shot.scout()
    faults = shot.slow(calm.submitted, wanted=shot.number % 4 != 0)
    devices = shot.calm.devices
    if shot.number % 4 < 2:
        # Two requests drift apart on their way through a framework, so several pairs try at once.
        gap, devices = 0.05, replace(devices, count=3 + shot.number // 4 % 3)
        faults = shot.varied(faults)
        released = calm.submitted + shot.random.randint(50, 150) / 100
        faults += (_lasting("backlog", _just_before(calm.submitted), round(released, 2)),)
    else:
        seen = shot.scout(*faults)
        gap = shot.between(0, seen.answered - seen.submitted + _DELAY_S)
    devices = replace(devices, tap_again_after=Range.exactly(gap))
    return replace(shot.having(*faults), devices=devices)


def subscription_at_the_end(shot: Shot) -> Scenario | None:
    """The last request before the job's end is queued, and is being served just as it ends."""
    if 0 < shot.server.job_s < _BRIEF_S:
        shot = _from_nearby(shot)
    calm = shot.scout()
    before: tuple[Fault, ...] = ()
    waiting = [at for at in calm.requests if at < calm.ended]
    # A stream that resumes takes another path through a server than a new one.
    if (shot.number % 5 == 4 or not waiting) and calm.ended - calm.answered > 4:
        halfway = Range.exactly(round((calm.answered + calm.ended) / 2, 1))
        before = (Fault("deploy", halfway, options=DeployOptions(drain=0.0)),)
    # A slow write lets a read overtake it, but hides the races that the write must win.
    sweep, sweeps = shot.number // 4, shot.number % 4 == 2
    slow = shot.slow(calm.ended, wanted=shot.number % 6 != 5, writes=sweeps and sweep % 4 != 3)
    seen = shot.scout(*before, *slow)
    # One that came any later would be too late for its own answer to be measured.
    waiting = [at for at in seen.requests if at < seen.ended - 0.2] or list(seen.requests[:1])
    if not waiting:
        return None
    since = max(_just_before(waiting[-1]), seen.submitted + _NEARBY_RTT_S / 2)
    late = round(max(seen.ended, waiting[-1]) + 0.5, 2)
    after = shot.scout(*before, *slow, _lasting("backlog", since, late))
    # A request that comes this early reads the job's state at about the moment when that changes.
    served_in = after.told - late if after.told - late < 2 else 0.0
    spread = 5 * shot.delay if slow else _DELAY_S / 2
    off = shot.between(-1, 1)
    released = round(seen.ended - served_in + spread * off * (1 + abs(off)) / 2, 6)
    if sweeps and served_in:
        # The gap may lie at any earlier step of the request: where it subscribes, if the end is
        # published before it is stored, or where it reads, if much follows that.
        released = replace(shot, number=sweep).between(seen.ended - served_in, seen.ended)
    if released <= waiting[-1]:  # a job so brief that only a slow server could bring them together
        return shot.having(*shot.varied(slow)) if slow else None
    return shot.having(*before, _lasting("backlog", since, released), *shot.varied(slow))


def _from_nearby(shot: Shot) -> Shot:
    """The try for a job that would be over before a distant or slowed app could subscribe."""
    calm, start = shot.calm, Range.exactly(shot.calm.devices.start.low + 2)
    network, devices = replace(calm.network, rtt=_NEARBY_RTT_S), replace(calm.devices, start=start)
    shot = replace(shot, calm=replace(calm, network=network, devices=devices))
    seen = shot.scout()  # since the preflight times a job only roughly
    return replace(
        shot, delay=min(_DELAY_S, max(0.0001, round((seen.ended - seen.answered) / 50, 4)))
    )


def restart(shot: Shot) -> Scenario | None:
    """A restart in the submit, just after its answer, in the job, at the job's end or after it."""
    if not shot.may_use("restart"):
        return None
    calm = shot.scout()
    moment, turn = in_turn(_RESTART_AT, shot.number)
    random, shot = shot.random, replace(shot, number=turn)
    around = calm.ended if moment == "end" else calm.submitted
    faults = shot.slow(around, wanted=moment in ("answer", "submit", "end"))
    seen = shot.scout(*faults)
    at = {
        "job": round(random.uniform(seen.answered, max(seen.answered, seen.ended)), 2),
        "answer": seen.answered + shot.between(0.0001, 4 * _DELAY_S),
        "submit": shot.between(seen.submitted, seen.answered),
        "end": shot.between(max(seen.answered, seen.ended - 8 * _DELAY_S), seen.ended + _DELAY_S),
        "after": round(seen.ended + log_uniform(random, 0.1, 10), 2),
    }[moment]
    # An app that had no answer brings its key to the new server.
    loses_answer = turn % 2 == (moment != "answer") and moment != "submit"
    if loses_answer and shot.may_use("lost-response", "key-replay"):
        faults += (_lasting("lost-response", _just_before(seen.submitted), math.ceil(at + 0.1)),)
    elif moment == "after" and shot.may_use("kill"):
        faults += (_lasting("kill", round(seen.answered + 0.1, 2), math.ceil(at + 1)),)
    down = random.choice((None, Range.exactly(log_uniform(random, 0.1, 30))))
    return shot.having(*faults, Fault("restart", Range.exactly(round(at, 6)), down))


def long_absence(shot: Shot) -> Scenario | None:
    """The app comes back after minutes or hours: with only its key, or for its job's result."""
    kinds = [kind for kind in ("kill", "suspend") if shot.may_use(kind)]
    if not (kinds and shot.may_use(DAY_AWAY)):
        return None
    if shot.server.target:
        # The day away of `verify` begins at night, and its short hunt has only the first two.
        uptime = NIGHT_UPTIME_S if shot.number // 2 % 2 else NOON_UPTIME_S
        shot = replace(shot, calm=replace(shot.calm, uptime=uptime))
    # The longest comes first, since it finds all that a shorter one would.
    away = round(log_uniform(shot.random, 300, LONGEST_ABSENCE_S))
    away_for = Range.exactly(LONGEST_ABSENCE_S if shot.number < 4 else float(away))
    kind = kinds[0] if shot.number < 2 else shot.random.choice(kinds)
    if shot.number % 2 or not shot.may_use("key-replay", "key-after-finish", "lost-response"):
        return shot.having(Fault(kind, lasts=away_for, after="accepted"))
    answer_on_its_way = round(shot.scout().answered + shot.calm.network.rtt / 4, 2)
    return shot.having(Fault(kind, Range.exactly(answer_on_its_way), away_for))
