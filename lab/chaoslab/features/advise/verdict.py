"""Whether the measurement bears out the advice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from chaoslab.features.advise.measures import Measure, Rank
from chaoslab_reports.stats.confidence import Estimate

Figures = Mapping[Measure, Estimate]  # of one candidate
Standing = Literal["better", "a trade-off", "level", "worse"]
Agreement = Literal["agrees", "differs", "cannot tell"]


class Difference(NamedTuple):
    measure: Measure
    rival: float
    pick: float


@dataclass(frozen=True)
class Rival:
    """A candidate, held against the advice's pick."""

    name: str
    better: Sequence[Difference]
    worse: Sequence[Difference]
    unsettled: Sequence[Difference]  # where it looks better, but that may be chance

    @property
    def deciding_rank(self) -> Rank | None:
        return min((each.measure.rank for each in (*self.better, *self.worse)), default=None)

    @property
    def deciding_gains(self) -> list[Difference]:
        return [each for each in self.better if each.measure.rank == self.deciding_rank]

    @property
    def standing(self) -> Standing:
        loses = any(each.measure.rank == self.deciding_rank for each in self.worse)
        if self.deciding_gains:
            return "a trade-off" if loses else "better"
        return "worse" if loses else "level"


@dataclass(frozen=True)
class Verdict:
    pick: str
    rivals: Sequence[Rival]

    def having(self, standing: Standing) -> list[Rival]:
        return [rival for rival in self.rivals if rival.standing == standing]

    @property
    def agreement(self) -> Agreement:
        if self.having("better") or self.having("a trade-off"):
            return "differs"
        beaten = [rival.name for rival in self.having("worse")]
        # A rule that says to leave the default is borne out only by beating the default.
        borne_out = bool(beaten) if self.pick == "default" else "default" in beaten
        return "agrees" if borne_out else "cannot tell"


def judge(pick: str, figures: Mapping[str, Figures]) -> Verdict:
    rivals = [_rival(name, own, figures[pick]) for name, own in figures.items() if name != pick]
    return Verdict(pick, rivals)


def _rival(name: str, own: Figures, picks: Figures) -> Rival:
    better, worse, unsettled = [], [], []
    for measure in (measure for measure in own if measure in picks):
        difference = Difference(measure, own[measure].value, picks[measure].value)
        found = measure.compare(own[measure], picks[measure])
        if found.result == "better":
            better.append(difference)
        elif found.result == "worse":
            worse.append(difference)
        elif found.looks == "better":
            unsettled.append(difference)
    return Rival(name, better, worse, unsettled)
