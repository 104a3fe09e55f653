"""Whether two sets of times could come from one distribution."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

from .rows import RTT_S, Measured, Plan, Row

TIMER_SHARE = 1 / 8  # Linux's timer wheel fires up to this much late
LEAST_STARTED = 0.6  # of the planned trials; fewer, and a row says little


def share_within(ranked: list[float], limit: float) -> float:
    return bisect_right(ranked, limit) / len(ranked)


def percentile(ranked: list[float], percent: int) -> float:
    return ranked[len(ranked) * percent // 100]


@dataclass(frozen=True)
class Comparison:
    row: Row
    model: list[float]  # both ranked
    kernel: list[float]
    stretch: float  # the kernel's times may be longer by this share,
    lag: float  # and then by these seconds
    false_alarms: float

    @cached_property
    def gap(self) -> float:
        """The Kolmogorov-Smirnov distance that is left when times may be a little off."""
        model_ahead = self._lead(self.model, self.kernel, self.stretch, self.lag)
        # Lag only slows the kernel's side, so it excuses nothing the other way.
        return max(model_ahead, self._lead(self.kernel, self.model, TIMER_SHARE, 0))

    def _lead(self, first: list[float], second: list[float], stretch: float, lag: float) -> float:
        leads = (
            share_within(first, at) - share_within(second, later)
            for at in first
            # Past the patience, nothing is known of either.
            if (later := at * (1 + stretch) + lag) <= self.row.patience
        )
        return max([0.0, *leads])

    @property
    def allowed(self) -> float:
        """The gap that chance alone reaches no more often than `false_alarms`."""
        sizes = 1 / len(self.model) + 1 / len(self.kernel)
        return math.sqrt(math.log(2 / self.false_alarms) / 2 * sizes)

    @property
    def agrees(self) -> bool:
        enough = min(len(self.model), len(self.kernel)) >= LEAST_STARTED * self.row.trials
        return enough and self.gap <= self.allowed


@dataclass(frozen=True)
class Findings:
    rows: list[Comparison]
    controls: list[tuple[Row, Comparison]]  # each with the wrong conditions that the model had
    kernel: Measured

    @property
    def problems(self) -> list[str]:
        return [
            f"{each.row.case} at {each.row.conditions}: the model and the kernel disagree"
            for each in self.rows
            if not (each.agrees or each.row.limit)
        ] + [
            f"{each.row.case} at {each.row.conditions}: a model at {wrong.conditions} passed"
            for wrong, each in self.controls
            if each.agrees
        ]


def compare(plan: Plan, model: Measured, kernel: Measured) -> Findings:
    modelled = dict(zip(plan.modelled, map(_ranked, model.seconds), strict=True))
    real = dict(zip(plan.rows, map(_ranked, kernel.seconds), strict=True))
    # A late relay lengthens the round trip, and TCP's timeouts are multiples of that.
    stretch = TIMER_SHARE + 2 * kernel.relay_lag / RTT_S
    risk = plan.false_alarms / len(plan.rows)

    def pair(row: Row, assumed: Row) -> Comparison:
        return Comparison(row, modelled[assumed], real[row], stretch, kernel.lag, risk)

    controls = [(wrong, pair(row, wrong)) for row, wrong in plan.controls]
    return Findings([pair(row, row) for row in plan.rows], controls, kernel)


def _ranked(seconds: list[float]) -> list[float]:
    return sorted(seconds) or [math.inf]
