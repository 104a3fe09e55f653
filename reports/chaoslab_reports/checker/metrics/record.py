"""`Metric`, which holds all that is known of one figure of a run, and the parts that fill it."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple

from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.history.events import DeviceKind, Expectation, RequestSeen, RunStarted
from chaoslab_reports.history.index import HistoryIndex
from chaoslab_reports.stats.comparison import Margin
from chaoslab_reports.stats.confidence import Part
from chaoslab_reports.wording import figure, joules, kilobytes, percent, seconds


class Unit(NamedTuple):
    """How a metric's values are read from a scenario, and written in reports."""

    kind: Literal["count", "seconds", "share", "number"]
    worded: Callable[[float], str] = figure
    symbol: str = ""  # on an axis, whose ticks are multiplied by `scale`
    scale: float = 1.0
    bare: Callable[[float], str] = figure  # worded without the symbol


COUNT = Unit("count")
NUMBER = Unit("number")
SECONDS = Unit("seconds", seconds, " s", bare=partial(seconds, symbol=""))
SHARE = Unit("share", percent, "%", 100, bare=partial(percent, symbol=""))
BYTES = Unit("number", kilobytes, " kB", 0.001, bare=partial(kilobytes, symbol=""))
JOULES = Unit("number", joules, " J")


class Scope:
    """What a metric is measured on: all of a run's devices, or those of one kind."""

    def __init__(
        self, history: HistoryIndex, operations: list[Operation], kind: DeviceKind | None = None
    ) -> None:
        self.history = history
        self.devices = {n for n, found in enumerate(history.start.devices) if kind in (None, found)}
        self.operations = [each for each in operations if each.device in self.devices]
        self.undecided = sum(each.outcome == "undecided" for each in self.operations)

    @cached_property
    def requests(self) -> list[RequestSeen]:
        return [request for request in self.history.requests if request.device in self.devices]

    @cached_property
    def request_times(self) -> dict[int, list[float]]:
        times = self.history.request_times
        return {device: own for device, own in times.items() if device in self.devices}

    def total(self, count: Callable[[Operation], int]) -> int:
        return sum(map(count, self.operations))

    def per_operation(self, amounts: Mapping[int, float]) -> dict[int, Part]:
        """Each device's amount, out of its number of operations."""
        sizes = Counter(operation.device for operation in self.operations)
        return {device: (amounts.get(device, 0), sizes[device]) for device in self.devices}


class Bounds(NamedTuple):
    """The least and the most that a metric could be, had the run gone on until all was decided."""

    low: float
    high: float
    awaited: str = ""  # what could move it, if that is not operations or messages


def exact(scope: Scope, found: float) -> Bounds:
    """The bounds of a metric that describes the run as it was, however it would have gone on."""
    return Bounds(found, found)


def rising(scope: Scope, found: float) -> Bounds:
    """The bounds of a metric to which an undecided operation could add without limit."""
    return Bounds(found, math.inf if scope.undecided else found)


class ShareOf(NamedTuple):
    """Estimates a metric as a share of operations or of their events, with Wilson's interval."""

    part: Callable[[Operation], Part]
    could_add: Callable[[Operation], int] | None  # to the amount, later; None if it is not known


def share_of_operations(
    count: Callable[[Operation], int],
    is_open: Callable[[Operation], bool] = lambda operation: operation.is_open,
) -> ShareOf:
    """The share of operations whose count is at least one. Those that are open may yet be."""
    return ShareOf(lambda o: (count(o) > 0, 1), lambda o: not count(o) and is_open(o))


class Times(NamedTuple):
    """The times that one operation, or several, gave."""

    known: Sequence[float]  # infinite for what never came
    unknown: int  # the run ended too soon to tell


def _pool(every: Iterable[Times]) -> Times:
    known: list[float] = []
    unknown = 0
    for times in every:
        known += times.known
        unknown += times.unknown
    return Times(known, unknown)


class PercentileOf(NamedTuple):
    """Estimates a metric as a percentile of the pooled times, bounded by order statistics."""

    rank: int
    times: Callable[[Operation], Times]
    so_far: Callable[[Operation], Times] | None = None  # for the value itself, if not `times`
    never_if_overdue: bool = False  # in the interval, an overdue job has had its time

    def pooled(self, operations: Iterable[Operation]) -> Times:
        return _pool(map(self.times, operations))

    def sample(self, operations: Iterable[Operation]) -> list[float]:
        """What the metric is a percentile of. Whatever had not come by the run's end ranks last."""
        known, unknown = _pool(map(self.so_far or self.times, operations))
        return [*known, *[math.inf] * unknown]


class MeanOf(NamedTuple):
    """Estimates a metric as a ratio of sums over devices, with Student's interval."""

    parts: Callable[[Scope], Mapping[int, Part]]  # by device
    zero_is_unrecorded: bool = False  # no run gives 0, but an old history may lack the events


class OverSeeds:
    """Estimates a metric that is one figure for a whole run, as the mean of the seeds."""


class Harm(NamedTuple):
    """Something that must not happen to an operation. Several metrics can count one harm."""

    word: str  # as in "3 of 500 duplicated"
    present: str  # as in "jobs ran twice in 2 of 5 cases"
    absent: str  # as in "held up means that no job ran twice"
    meaning: str  # for the page
    befell: Callable[[Operation, HistoryIndex], bool]
    applies: Callable[[RunStarted], bool] = lambda start: True  # whether a run can count it
    # Where no delay could cause it, so that the lab's own lag is no excuse.
    beyond_delay: Literal["nowhere", "on_target", "everywhere"] = "nowhere"
    # Whether an expectation on a metric that does not count the harm still allows for it.
    accepted_by: Callable[[Expectation], bool] = lambda expectation: False


class HarmThreshold(NamedTuple):
    """Holds a count per operation to its rate in a baseline."""

    label: str
    amount: Callable[[Operation], int]
    # Of each side. One that could not have counted the harm has no zero to be held to.
    applies: Callable[[RunStarted], bool] = lambda start: True
    margin: Margin = Margin(relative=0.25, at_most=0.05)


class CostThreshold(NamedTuple):
    """Holds the figure that the metric's estimator gives to that of a baseline."""

    label: str
    margin: Margin
    worded: Callable[[float], str]


@dataclass(frozen=True, kw_only=True)
class Metric:
    """One figure of a run. The parser, the verdicts, the reports and the manual all read this."""

    name: str  # in scenarios and results.json
    label: str  # of its estimate, in sweeps
    meaning: str  # for the manual, in Markdown
    unit: Unit
    # Infinite for a time that never came, so that it is later than any limit. None if it does
    # not apply.
    measure: Callable[[Scope], float | None]
    # Given the value. It has no default, so that no metric is taken for exact by oversight. None
    # means that the value rests on nothing, and can meet no expectation.
    bounds: Callable[[Scope, float], Bounds | None]
    estimator: ShareOf | PercentileOf | MeanOf | OverSeeds
    worse: Literal["higher", "lower"] | None = "higher"  # None is neither good nor bad
    harm: Harm | None = None  # the harm that it counts
    counts_operations: bool = False  # some of them, so it can be compared with "all"
    from_job_end: bool = False  # so it is too short by however late a job's end was dated
    model: str = ""  # if it is modelled and not measured, a sentence that says so
    baseline: HarmThreshold | CostThreshold | None = None

    def __post_init__(self) -> None:
        if self.worse not in ("higher", "lower", None):
            raise ValueError(f'{self.name}: `worse` must be "higher", "lower" or None')
        if self.baseline and not self.worse:
            raise ValueError(f"{self.name}: a baseline needs `worse`, to know what a regression is")
        if self.harm and self.worse != "higher":
            raise ValueError(f'{self.name}: it counts a harm, so `worse` must be "higher"')
        if isinstance(self.baseline, CostThreshold) and isinstance(self.estimator, OverSeeds):
            raise ValueError(f"{self.name}: a baseline compares devices, and it has no such values")

    @property
    def is_share(self) -> bool:
        """Whether its estimate is a share, as that of a count of operations is."""
        return isinstance(self.estimator, ShareOf)

    @property
    def estimate_unit(self) -> Unit:
        return SHARE if self.is_share else self.unit

    @property
    def interval_allows_for_undecided(self) -> bool:
        """Whether its interval reaches as far as undecided operations could move the estimate."""
        if isinstance(self.estimator, ShareOf):
            return self.estimator.could_add is not None
        return isinstance(self.estimator, PercentileOf)

    @property
    def higher_is_better(self) -> bool:
        return self.worse == "lower"
