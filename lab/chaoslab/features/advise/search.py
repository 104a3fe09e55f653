"""Tunes each candidate's timers to the person's patience, and chooses among the candidates."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from chaoslab.engines.sim.pool import worker_pool
from chaoslab.features.advise.forecast import chance_of
from chaoslab.features.advise.probes import SITUATION_OF, CalmReading, Probe, Prober, Reading
from chaoslab.features.advise.settings import Settings, Timer, candidates, values_of
from chaoslab.features.advise.usual import usual_pick
from chaoslab.features.advise.workload import Workload
from chaoslab_clients.stacks import STACKS, HttpVersion

Criterion = Literal["harm", "patience", "delay", "progress", "wait", "requests", "bytes"]

RESERVE = 0.1  # of the patience
DELAY_MARGIN_S = 0.5
PROGRESS_MARGIN = 0.2
WAIT_MARGIN, MOST_WAIT_MARGIN_S = 0.25, 15.0  # a share of the patience, and its limit
COST_MARGIN, REQUESTS_MARGIN = 0.5, 2  # a share of the least, and so many more

_ALIKE_S = 1.0  # a tighter timer must gain more than this
_PROTOCOLS: tuple[HttpVersion, ...] = ("2", "1.1")  # in the order that breaks a tie


class Candidate(msgspec.Struct, frozen=True):
    """Settings that have been tuned, and their worst case."""

    settings: Settings
    target_s: float  # the longest wait that they were tuned to
    readings: tuple[Reading, ...]
    calm: CalmReading
    lost_on: Criterion | None = None  # None for the winner, and for those that tie with it

    @property
    def worst(self) -> Reading | None:
        return max(self.readings, key=lambda each: each.wait, default=None)

    @property
    def wait(self) -> float:
        """The longest that a fault, or none, makes the person wait."""
        return max(self.worst.wait if self.worst else 0.0, self.delay)

    @property
    def delay(self) -> float:
        return math.inf if self.calm.delay_s is None else self.calm.delay_s


class Variation(msgspec.Struct, frozen=True):
    """The recommendation with one setting changed, and the worst of the probes that bear on it."""

    setting: str
    settings: Settings
    worst: Reading
    radio_joules: float | None = None


class Search(msgspec.Struct, frozen=True):
    """What the search found. The winner is the first candidate."""

    limit_s: float  # the longest worst case that counts as within the patience
    loss_allowance_s: float
    candidates: tuple[Candidate, ...]
    left_out: dict[str, str]  # by transport: why
    variations: tuple[Variation, ...]
    # If no candidate meets the patience: one that does, on a protocol that the user ruled out.
    elsewhere: Candidate | None = None

    @property
    def winner(self) -> Candidate:
        return self.candidates[0]

    def meets_patience(self, candidate: Candidate) -> bool:
        return candidate.wait <= self.limit_s

    def patience_for(self, candidate: Candidate) -> float:
        """The least patience that it would meet."""
        needed = (candidate.wait + self.loss_allowance_s) / (1 - RESERVE)
        return needed if needed == math.inf else float(math.ceil(needed))


def loss_allowance_s(loss: float) -> float:
    """The time that lost packets add to a new connection's first answer, in 99 cases of 100.

    That takes three exchanges, and TCP's wait for each doubles from a second.
    """
    fails = 1 - (1 - loss) ** 2
    in_a_row = next((count for count in range(6) if 3 * fails ** (count + 1) <= 0.01), 6)
    return 2.0**in_a_row - 1


def search(workload: Workload, seed: int = 0) -> Search:
    """`advise` leaves the seed as it is, so that a cost on the edge of a margin cannot flip."""
    allowance = loss_allowance_s(workload.link.loss)
    limit = round(workload.patience * (1 - RESERVE) - allowance, 3)
    allowed = [http for http in _PROTOCOLS if http in workload.protocols]
    ranked = _best_first(workload, allowed, limit, seed)
    winner, variations = _vary(workload, ranked[0], seed)
    elsewhere = None
    if winner.wait > limit and (others := [http for http in _PROTOCOLS if http not in allowed]):
        other = _best_first(workload, others, limit, seed)[0]
        elsewhere = other if other.wait <= limit else None
    left_out = candidates(workload, allowed[0])[1]
    return Search(limit, allowance, (winner, *ranked[1:]), left_out, variations, elsewhere)


class Measure(NamedTuple):
    """A figure in which lower is better, and how far above the best is still a tie."""

    of: Callable[[Candidate], float]
    margin: Callable[[float], float] = lambda best: 0.0


def criteria(workload: Workload, limit: float) -> dict[Criterion, Measure]:
    """In the order in which they decide."""
    return {
        "harm": Measure(partial(_at_risk, workload)),
        "patience": Measure(lambda each: each.wait > limit),
        "delay": Measure(lambda each: each.delay, lambda _: DELAY_MARGIN_S),
        "progress": Measure(lambda each: -each.calm.progress_seen, lambda _: PROGRESS_MARGIN),
        "wait": Measure(lambda each: each.wait, lambda _: wait_margin(workload.patience)),
        "requests": Measure(
            lambda each: each.calm.requests, lambda best: best * COST_MARGIN + REQUESTS_MARGIN
        ),
        "bytes": Measure(lambda each: each.calm.bytes, lambda best: best * COST_MARGIN),
    }


def wait_margin(patience: float) -> float:
    return min(WAIT_MARGIN * patience, MOST_WAIT_MARGIN_S)


def rank(tuned: Sequence[Candidate], by: Mapping[Criterion, Measure]) -> list[Candidate]:
    """Each criterion in turn drops those that are clearly behind. Ties keep their order."""
    left, dropped = list(tuned), list[Candidate]()
    for name, measure in by.items():
        best = min(map(measure.of, left))
        most = best + measure.margin(best) + 1e-9
        behind = [replace(each, lost_on=name) for each in left if measure.of(each) > most]
        left, dropped = [each for each in left if measure.of(each) <= most], behind + dropped
    return left + dropped


def _best_first(
    workload: Workload, protocols: Sequence[HttpVersion], limit: float, seed: int
) -> list[Candidate]:
    pick, by = usual_pick(workload).transport, criteria(workload, limit)
    starts = [
        settings
        for http in protocols
        for settings in sorted(candidates(workload, http)[0], key=lambda s: s.transport != pick)
    ]
    with worker_pool(len(starts)) as pool:

        def tune_all(chosen: Sequence[Settings], target: float) -> dict[Settings, Candidate]:
            tuned = pool.in_order(partial(tune, workload, target, seed), chosen)
            return dict(zip(chosen, tuned, strict=True))

        tuned = tune_all(starts, limit)
        # One that is slow only because patience let its timers be loose may match the quickest.
        ranked = rank([*tuned.values()], by)
        slow = [each.settings for each in ranked if each.lost_on == "wait"]
        quickest = min(each.wait for each in ranked if each.lost_on in (None, "requests", "bytes"))
        if (target := quickest + wait_margin(workload.patience)) < limit:
            again = tune_all([start for start in starts if tuned[start].settings in slow], target)
            tuned |= {start: each for start, each in again.items() if each.wait <= target}
    return rank([*tuned.values()], by)


def tune(workload: Workload, target: float, seed: int, settings: Settings) -> Candidate:
    """Gives each timer in turn the loosest value that keeps the wait within the target.

    Where none does, it takes the value that comes nearest. Pings are the last resort.
    """
    prober = Prober(workload, seed)
    for timer, probes in _probes_of(settings).items():
        best, least = settings, (math.inf, math.inf)
        values = [settings] * (timer == "ping") + [*values_of(timer, workload, settings)]
        for value in values:
            over = [each.wait for each in prober.read(value, probes) if each.wait > target]
            if (len(over), max(over, default=0) + _ALIKE_S) < least:
                best, least = value, (len(over), max(over, default=0))
            if not over:
                break
        settings = best
    return Candidate(settings, target, tuple(prober.read(settings)), prober.calm(settings))


def _probes_of(settings: Settings) -> dict[Timer, tuple[Probe, ...]]:
    """The probes that each timer bears on, in the order in which the timers are tuned."""
    unwatched: tuple[Probe, ...] = () if settings.record.subscribes else ("late-drop",)
    return {
        "backoff_cap": ("outage",),
        "request_timeout": ("submit-drop", "background", *unwatched),
        "watchdog": ("late-drop",),
        "ping": ("submit-drop", "late-drop"),
    }


def _vary(
    workload: Workload, winner: Candidate, seed: int
) -> tuple[Candidate, tuple[Variation, ...]]:
    """Tries the other values of each setting, and drops `fresh_connection` if it gains nothing."""
    prober, settings = Prober(workload, seed), winner.settings
    without = replace(settings, fresh_connection=False)
    readings = prober.read(without)
    pairs = list(zip(readings, winner.readings, strict=True))
    hurt = [off for off, on in pairs if off.wait > on.wait + _ALIKE_S or off.harms != on.harms]
    # The probes have no messages, which on HTTP/1.1 leave idle connections to die in the pool.
    needless = not hurt and not workload.up_every and "submit-drop" in prober.probes
    if needless and all(off.wait <= max(winner.target_s, on.wait) for off, on in pairs):
        settings, winner = without, replace(winner, settings=without, readings=tuple(readings))
    found = [Variation("fresh_connection", without, _worst(hurt))] if hurt else []
    for timer, probes in _probes_of(settings).items():
        values = list(values_of(timer, workload, settings))
        if timer == "ping" and values:
            values = [replace(settings, ping=None), settings if settings.ping else values[:2][-1]]
        for value in values:
            own = prober.read(value, probes)
            if timer == "ping":
                own = [each for each in own if STACKS[each.stack].sets_pings]
            if own:
                joules = prober.calm(value).radio_joules if timer == "ping" else None
                found.append(Variation(timer, value, _worst(own), joules))
    return winner, tuple(found)


def _worst(readings: Sequence[Reading]) -> Reading:
    return max(readings, key=lambda each: each.wait)


def _at_risk(workload: Workload, candidate: Candidate) -> float:
    """The share of operations that meet a fault which, at its worst, does the candidate harm."""
    if candidate.calm.harms:
        return math.inf
    harmful = {
        (SITUATION_OF[each.probe], "web" if STACKS[each.stack].browser else "mobile")
        for each in candidate.readings
        if each.harms or each.wait == math.inf
    }
    rates = (rate for rate in workload.rates if (rate.fault, rate.kind) in harmful)
    return sum(workload.mix[rate.kind] * chance_of(workload, rate) for rate in rates)
