"""Whether the measurement bears out the advice: each candidate's figures, against the pick's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal, NamedTuple

from chaoslab.features.advise.workload import Workload
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import SHARE, PercentileOf, Unit, share_of_operations
from chaoslab_reports.checker.run import Run, operations_by_device
from chaoslab_reports.estimates import estimate, estimate_share
from chaoslab_reports.stats.comparison import Comparison, Margin, compare_estimates
from chaoslab_reports.stats.confidence import Estimate

MARGIN = 0.1  # of the larger figure
LEAST_TIME_S = 0.1
_SHORT_JOB_S = 10.0  # in a longer one, the job's own spread hides what the pattern adds to the wait

Placing = Literal["better", "a trade-off", "level", "worse"]
Agreement = Literal["agrees", "differs", "cannot tell"]


class Priority(IntEnum):
    """The order in which criteria decide, lowest first."""

    HARM = 0
    EXPERIENCE = 1
    COST = 2


class Criterion(NamedTuple):
    """A figure by which the candidates are compared."""

    metric: str | None  # None is the share of operations that were harmed in any way
    label: str
    priority: Priority
    least_gap: float = 0.0
    is_message_tail: bool = False

    @property
    def unit(self) -> Unit:
        return METRICS[self.metric].estimate_unit if self.metric else SHARE

    def of(self, run: Run) -> Estimate | None:
        if self.metric is None:
            harmed = share_of_operations(lambda operation: len(operation.harms))
            return estimate_share(harmed, list(operations_by_device(run).values()))
        found, times = estimate(self.metric, [run]), METRICS[self.metric].estimator
        if not (found and self.is_message_tail and isinstance(times, PercentileOf)):
            return found
        # One stalled device can hold over 1% of the messages, so the bound must stand without it.
        by_worst = sorted(run.operations, key=lambda each: max(times.sample([each]), default=0.0))
        rest = estimate(self.metric, [replace(run, operations=by_worst[:-1])])
        return found._replace(low=min(found.low, rest.low if rest else 0.0))

    def compare(self, a: Estimate, b: Estimate) -> Comparison:
        margin = Margin(relative=MARGIN / (1 - MARGIN), at_least=self.least_gap)
        higher_is_better = self.metric is not None and METRICS[self.metric].higher_is_better
        return compare_estimates(a, b, margin, higher_is_better=higher_is_better)


Figures = Mapping[Criterion, Estimate]  # of one candidate


def criteria_for(workload: Workload) -> list[Criterion]:
    """The criteria that matter for the workload, in the order of the table."""
    criteria = [Criterion(None, "operations harmed", Priority.HARM)]
    if workload.message_every:
        criteria.append(Criterion("messages_lost", "messages lost", Priority.HARM))
    if workload.waits and workload.job.high <= _SHORT_JOB_S:
        criteria += _times("wait", "wait")
    criteria += _times("notice", "notice")
    if workload.up_every:
        criteria += _times("send", "delay up", of_messages=True)
    if workload.down_every:
        criteria += _times("receive", "delay down", of_messages=True)
    elif workload.waits:
        criteria.append(Criterion("progress_seen", "progress seen", Priority.EXPERIENCE, 0.05))
    criteria += [Criterion(metric, metric, Priority.COST) for metric in ("requests", "bytes")]
    if workload.preset.cellular:  # the model is of an LTE radio
        criteria.append(Criterion("radio_joules", "energy (model)", Priority.COST))
    return criteria


def _times(stem: str, label: str, *, of_messages: bool = False) -> list[Criterion]:
    return [
        Criterion(f"{stem}_{rank}_s", f"{label} {rank}", Priority.EXPERIENCE, LEAST_TIME_S, is_tail)
        for rank, is_tail in (("p50", False), ("p99", of_messages))
    ]


@dataclass(frozen=True)
class Rival:
    """A candidate, held against the advice's pick on each criterion that both have a figure for."""

    name: str
    comparisons: Mapping[Criterion, Comparison]

    def where(self, result: Literal["better", "worse"]) -> list[Criterion]:
        return [each for each, found in self.comparisons.items() if found.result == result]

    def decisive(self, result: Literal["better", "worse"]) -> list[Criterion]:
        """The criteria of the first priority at which there is a clear difference either way."""
        return [each for each in self.where(result) if each.priority == self._deciding_priority]

    @property
    def placing(self) -> Placing:
        if self.decisive("better"):
            return "a trade-off" if self.decisive("worse") else "better"
        return "worse" if self.decisive("worse") else "level"

    @property
    def unsettled(self) -> list[Criterion]:
        """The leads that are not significant, and would change its placing if they were."""
        leads = (
            c for c, x in self.comparisons.items() if x.looks == "better" and not x.significant
        )
        could_turn = [each for each in leads if each.priority <= self._deciding_priority]
        return [] if self.placing == "better" else could_turn

    @property
    def _deciding_priority(self) -> Priority:
        clear = (each for each, found in self.comparisons.items() if found.significant)
        return min((each.priority for each in clear), default=max(Priority))


class Measurement:
    """Every candidate's figures, and how each stands against the pick."""

    def __init__(self, pick: str, figures: Mapping[str, Figures]) -> None:
        self.pick, self.figures = pick, figures
        picks = figures[pick]
        self.rivals = [
            Rival(
                name, {each: each.compare(own[each], picks[each]) for each in own if each in picks}
            )
            for name, own in figures.items()
            if name != pick
        ]

    def having(self, placing: Placing) -> list[Rival]:
        return [rival for rival in self.rivals if rival.placing == placing]

    @property
    def agreement(self) -> Agreement:
        if self.having("better") or self.having("a trade-off"):
            return "differs"
        beaten = [rival.name for rival in self.having("worse")]
        # A rule that says to leave the default is borne out only by beating the default.
        borne_out = bool(beaten) if self.pick == "default" else "default" in beaten
        return "agrees" if borne_out else "cannot tell"


def figures_of(run: Run, criteria: Sequence[Criterion]) -> Figures:
    """A run's figure for each criterion, but for those that it gave nothing to measure on."""
    return {each: found for each in criteria if (found := each.of(run))}
