"""Plays each case in the model and for real."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import trio

from chaoslab.engines.sim.engine import simulate
from tools.validate.clients.cases import Case
from tools.validate.clients.real_run import RealRun, play_for_real
from tools.validate.clients.tally import Tally, Verdict, judge, tally

LAG_THAT_MATTERS_S = 0.1
MOST_ROUNDS = 3


@dataclass(frozen=True)
class Row:
    case: Case
    model: Tally
    real: Tally

    @property
    def verdict(self) -> Verdict:
        return judge(self.model, self.real, self.case.limit)


@dataclass
class Comparison:
    rows: list[Row] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    played_again: int = 0
    lag_s: float = 0.0  # in the last round

    @property
    def different(self) -> list[Row]:
        return [row for row in self.rows if row.verdict == "DIFFERENT"]


def _play(cases: Sequence[Case]) -> RealRun:
    return trio.run(play_for_real, cases)


def compare(cases: Sequence[Case], play: Callable[[Sequence[Case]], RealRun] = _play) -> Comparison:
    """A case that differs is played again only if the machine was measured to lag."""
    models = [tally(simulate(case.spec)) for case in cases]
    rows: dict[int, Row] = {}
    again: set[int] = set()
    numbers = list(range(len(cases)))
    for _ in range(MOST_ROUNDS):
        again.update(rows.keys() & numbers)
        run = play([cases[number] for number in numbers])
        for number, history in zip(numbers, run.histories, strict=True):
            rows[number] = Row(cases[number], models[number], tally(history))
        numbers = [number for number in numbers if rows[number].verdict == "DIFFERENT"]
        if not numbers or run.lag_s < LAG_THAT_MATTERS_S:
            break
    return Comparison(list(rows.values()), run.versions, len(again), run.lag_s)
