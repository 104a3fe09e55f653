"""The measures that matter for a workload, and when two candidates clearly differ on one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

from chaoslab.features.advise.workload import Workload
from chaoslab_reports.analysis.tally import Tally
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import PercentileOf
from chaoslab_reports.checker.run import Run
from chaoslab_reports.estimates import estimate
from chaoslab_reports.stats.comparison import Comparison, Margin, compare_estimates
from chaoslab_reports.stats.confidence import Estimate, interval
from chaoslab_reports.wording import kilobytes, number, percent, seconds

HARMED = "harmed"
MARGIN = 0.1  # of the larger figure
LEAST_TIME_S = 0.1
_MESSAGE_TAILS = ("send_p99_s", "receive_p99_s")
_SHORT_JOB_S = 10.0  # in a longer one, the job's own spread hides what the pattern adds to the wait


class Rank(IntEnum):
    """The lowest decides first."""

    HARM = 0
    EXPERIENCE = 1
    COST = 2


@dataclass(frozen=True)
class Measure:
    metric: str
    label: str
    rank: Rank
    worded: Callable[[float], str]
    least_gap: float = 0.0
    more_is_better: bool = False

    def of(self, run: Run) -> Estimate | None:
        if self.metric in _MESSAGE_TAILS:
            return _tail(self.metric, run)
        if self.metric != HARMED:
            return estimate(self.metric, [run])
        tally = Tally(run.operations)
        if not tally.size:
            return None
        could = min(tally.size, tally.harmed + sum(o.is_open for o in run.operations))
        low, high = interval(tally.harmed, tally.size)[0], interval(could, tally.size)[1]
        return Estimate(tally.harmed / tally.size, low, high)

    def compare(self, a: Estimate, b: Estimate) -> Comparison:
        margin = Margin(relative=MARGIN / (1 - MARGIN), at_least=self.least_gap)
        return compare_estimates(a, b, margin, higher_is_better=self.more_is_better)


def measures_for(workload: Workload) -> list[Measure]:
    measures = [Measure(HARMED, "operations harmed", Rank.HARM, percent)]
    if workload.message_every:
        measures.append(Measure("messages_lost", "messages lost", Rank.HARM, percent))
    if workload.waits and workload.job.high <= _SHORT_JOB_S:
        measures += _times("wait", "wait")
    measures += _times("notice", "notice")
    if workload.up_every:
        measures += _times("send", "delay up")
    if workload.down_every:
        measures += _times("receive", "delay down")
    elif workload.waits:
        measures.append(
            Measure("progress_seen", "progress seen", Rank.EXPERIENCE, percent, 0.05, True)
        )
    measures += [
        Measure("requests", "requests", Rank.COST, number),
        Measure("bytes", "bytes", Rank.COST, kilobytes),
    ]
    if workload.preset.cellular:  # the model is of an LTE radio
        measures.append(Measure("radio_joules", "energy (model)", Rank.COST, _joules))
    return measures


def _tail(metric: str, run: Run) -> Estimate | None:
    """One stalled device can hold over 1% of the messages, so the bound must stand without it."""
    if (found := estimate(metric, [run])) is None:
        return None
    times = METRICS[metric].estimator
    assert isinstance(times, PercentileOf)
    by_worst = sorted(run.operations, key=lambda each: max(times.sample([each]), default=0.0))
    rest = estimate(metric, [replace(run, operations=by_worst[:-1])])
    return found._replace(low=min(found.low, rest.low if rest else 0.0))


def _times(kind: str, label: str) -> list[Measure]:
    return [
        Measure(f"{kind}_p{rank}_s", f"{label} p{rank}", Rank.EXPERIENCE, seconds, LEAST_TIME_S)
        for rank in (50, 99)
    ]


def _joules(energy: float) -> str:
    return f"{number(energy)} J"
