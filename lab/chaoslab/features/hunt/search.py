"""Tries schedules in the order of their numbers, so that no result depends on the cores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from chaoslab.engines.sim.pool import Pool
from chaoslab.features.hunt.draw import draw_schedule
from chaoslab.features.hunt.shrink import shrink
from chaoslab.features.hunt.trial import Trial, try_schedule
from chaoslab.scenario.model import Scenario


@dataclass
class Search:
    """One hunt, and how far it has got. It stops at the first harm."""

    blank: Scenario
    seed: int
    tried: int = 0  # schedules that did no harm
    met_a_fault: int = 0  # schedules in which a fault had its effect on an operation
    operations: int = 0
    harmful: Trial | None = None  # the schedule after those, as it was drawn
    shrunk: Trial | None = None
    unjudged: Trial | None = None  # the schedule after those, if it could not be judged

    def run(self, pool: Pool, schedules: int, show_progress: Callable[[float], None]) -> None:
        work = partial(_try_number, self.blank, self.seed)
        for trial in pool.in_order(work, range(1, schedules + 1)):
            if trial.problem:
                self.unjudged = trial
                return
            if trial.harmed:
                self.harmful = trial
                self.shrunk = pool.submit(shrink, trial).result()
                return
            self.tried += 1
            self.met_a_fault += trial.met_a_fault
            self.operations += trial.operations
            show_progress(self.tried / schedules)


def _try_number(blank: Scenario, seed: int, number: int) -> Trial:
    return try_schedule(draw_schedule(blank, seed, number))
