"""Whether two runs of one plan agree. docs/results/fidelity.md states these bounds."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from chaoslab_reports.checker.outcomes import OUTCOME_METRICS, Operation
from chaoslab_reports.checker.run import Run
from chaoslab_reports.estimates import estimate
from chaoslab_reports.stats.comparison import compare_estimates
from tools.validate.engines.play import Pair

NOTICE_SHARE, NOTICE_S = 0.1, 0.1
# Wide, because some dozens of counts are left to chance and none may fail by it.
STANDARD_ERRORS = 4
# Without chance, a request can still fall on either side of a fault or of the end of the run.
EDGE_SHARE, EDGE_COUNT = 0.02, 2

Tally = Callable[[Run], list[int]]  # by device


def _of_operations(count: Callable[[Operation], int]) -> Tally:
    def tally(run: Run) -> list[int]:
        counts = [0] * len(run.start.devices)
        for operation in run.operations:
            counts[operation.device] += count(operation)
        return counts

    return tally


def _with_outcome(outcome: str) -> Tally:
    return _of_operations(lambda operation: operation.outcome == outcome)


def _of_devices(metric: str) -> Tally:
    return lambda run: [int(amount) for _, (amount, _) in sorted(run.by_device[metric].items())]


OUTCOMES: dict[str, Tally] = {
    **{metric: _with_outcome(outcome) for outcome, metric in OUTCOME_METRICS.items()},
    "duplicate_jobs": _of_operations(lambda operation: max(0, operation.jobs_created - 1)),
}
_TRAFFIC: dict[str, Tally] = {
    "progress": _of_operations(lambda operation: operation.progress_seen),
    "requests": _of_devices("requests"),
    "connections": _of_devices("connections"),
}


class Count(NamedTuple):
    sim: int
    live: int
    allowed: float

    @property
    def agrees(self) -> bool:
        return abs(self.live - self.sim) <= self.allowed


@dataclass(frozen=True)
class Comparison:
    pair: Pair
    counts: dict[str, Count]
    disagreements: list[str]
    notice_by_chance: bool  # the medians are too far apart, but no further than chance puts them


def has_chance(pair: Pair) -> bool:
    """Lost packets, and the race for a full gateway, are the two things that no plan fixes."""
    return bool(pair.scenario.network.loss or pair.scenario.proxy.capacity)


def notice(run: Run) -> float | None:
    return run.metrics["notice_p50_s"]


def fault_delays(pair: Pair) -> list[float]:
    """How much later each fault took hold on `live`."""
    sim, live = (
        {(window.began.fault, window.began.device): window.began.at for window in run.fault_windows}
        for run in (pair.sim, pair.live)
    )
    return [live[fault] - at for fault, at in sim.items() if fault in live]


def compare(pair: Pair, notice_s: float = NOTICE_S) -> Comparison:
    counts = {name: _count(pair, name, tally) for name, tally in (OUTCOMES | _TRAFFIC).items()}
    found = [name for name, count in counts.items() if not count.agrees]
    if pair.sim.verdict != pair.live.verdict:
        found.insert(0, "verdict")
    by_chance = False
    if not _close(notice(pair.sim), notice(pair.live), notice_s):
        by_chance = has_chance(pair) and _intervals_meet(pair)
        found += [] if by_chance else ["notice"]
    if pair.lag_s:
        found.append(f"the lab lagged by {pair.lag_s:.1f} s")
    return Comparison(pair, counts, found, by_chance)


def _count(pair: Pair, name: str, tally: Tally) -> Count:
    sim, live = tally(pair.sim), tally(pair.live)
    allowed = 0.0 if name in OUTCOMES else max(EDGE_COUNT, EDGE_SHARE * sum(sim))
    if has_chance(pair):
        # Each device meets the same plan on both engines, so it is compared with itself.
        spread = statistics.stdev(b - a for a, b in zip(sim, live, strict=True))
        allowed = max(allowed, STANDARD_ERRORS * spread * math.sqrt(len(sim)))
    return Count(sum(sim), sum(live), allowed)


def _close(sim: float | None, live: float | None, notice_s: float) -> bool:
    if sim is None or live is None or math.inf in (sim, live):
        return sim == live
    return abs(live - sim) <= max(NOTICE_SHARE * sim, notice_s)


def _intervals_meet(pair: Pair) -> bool:
    sim, live = (estimate("notice_p50_s", [run]) for run in (pair.sim, pair.live))
    return bool(sim and live and not compare_estimates(sim, live).significant)
