"""Runs arranged by scenario and strategy."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from chaoslab_reports.cell import Cell
from chaoslab_reports.confidence import may_be_chance
from chaoslab_reports.escaping import printable
from chaoslab_reports.run import Run

MOST_COLUMNS = 6
PROGRESS_COLLAPSED_BELOW = 0.25
RARE_UP_TO = 0.01


class Grid:
    """Scenarios and strategies keep the order of the runs."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        self.engines = list(dict.fromkeys(run.start.engine for run in runs))
        grouped: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
        for run in runs:
            engine = f" ({run.start.engine})" if len(self.engines) > 1 else ""
            grouped[run.start.scenario + engine][run.start.strategy].append(run)
        self.rows = {
            scenario: [Cell(scenario, strategy, seeds) for strategy, seeds in row.items()]
            for scenario, row in grouped.items()
        }
        self.cells = [cell for row in self.rows.values() for cell in row]
        self.strategies = list(dict.fromkeys(run.start.strategy for run in runs))

        self.shared = self._shared()
        widest = max((len(self._placed(scenario)) for scenario in self.rows), default=1)
        self.columns = min(widest, MOST_COLUMNS)

    def lines(self, scenario: str) -> list[list[Cell | None]]:
        """A scenario's cells as they are laid out: shared strategies first, then its own."""
        placed = self._placed(scenario)
        placed += [None] * (-len(placed) % self.columns)
        return [placed[at : at + self.columns] for at in range(0, len(placed), self.columns)]

    def description(self, strategy: str) -> str:
        """Empty if scenarios define the name differently, since then no one text is true."""
        starts = (run.start for run in self.runs if run.start.strategy == strategy)
        found = {start.strategy_description for start in starts}
        return found.pop() if len(found) == 1 else ""

    def progress_collapsed(self, cell: Cell) -> bool:
        """A fault that hides progress from every strategy alike is held against none of them."""
        seen = cell.tally.progress_seen
        if cell.standing == "unclear" or seen is None or seen >= PROGRESS_COLLAPSED_BELOW:
            return False
        peers = (peer for peer in self.rows[cell.scenario] if peer.standing != "unclear")
        best = max(peer.tally.progress_seen or 0 for peer in peers)
        return best >= 2 * PROGRESS_COLLAPSED_BELOW or not cell.runs[0].start.faults

    def within_chance_of(self, cell: Cell) -> list[str]:
        """The strategies that held up beside a cell whose few missed results may be bad luck."""
        missed, size = cell.tally.outcomes["missed"], cell.tally.size
        if cell.is_control or not 0 < missed == cell.tally.harmed <= RARE_UP_TO * size:
            return []
        return [
            peer.strategy
            for peer in self.rows[cell.scenario]
            if peer.standing == "held up" and may_be_chance(missed, size, peer.tally.size)
        ]

    def _shared(self) -> list[str]:
        """The strategies that get a column. One that ran in a single scenario would waste it."""
        scenarios = Counter(cell.strategy for cell in self.cells)
        shared = [name for name in self.strategies if scenarios[name] > 1]
        own = Counter(cell.scenario for cell in self.cells if scenarios[cell.strategy] == 1)
        return shared if len(shared) + max(own.values(), default=0) <= MOST_COLUMNS else []

    def _placed(self, scenario: str) -> list[Cell | None]:
        cells = {cell.strategy: cell for cell in self.rows[scenario]}
        shared = [cells.pop(name, None) for name in self.shared]
        return [*shared, *cells.values()]


def run_name(run: Run) -> str:
    return printable(f"{run.start.scenario} / {run.start.strategy}, seed {run.start.seed}")
