"""Runs arranged by scenario and strategy."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from chaoslab_reports.analysis.cell import Cell
from chaoslab_reports.analysis.sweeps.sweep import Sweep, SweptCell
from chaoslab_reports.checker.run import Run
from chaoslab_reports.render.escaping import printable
from chaoslab_reports.stats.comparison import compare_counts

MOST_COLUMNS = 6
PROGRESS_COLLAPSED_BELOW = 0.25
RARE_UP_TO = 0.01


class Grid:
    """Scenarios and strategies keep the order of the runs.

    In `rows`, a sweep is one scenario. `unfolded` has its points in its place, and `plain` neither.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        self.engines = list(dict.fromkeys(run.start.engine for run in runs))
        self.compensates = any(run.start.steps > 1 for run in runs)
        grouped: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
        for run in runs:
            grouped[run.start.scenario + self._engine(run)][run.start.strategy].append(run)
        self.unfolded = {
            scenario: [Cell(scenario, strategy, seeds) for strategy, seeds in row.items()]
            for scenario, row in grouped.items()
        }
        self.rows: dict[str, list[Cell]] = {}
        self.sweeps: dict[str, Sweep] = {}
        self._fold()
        self.plain = {name: row for name, row in self.rows.items() if name not in self.sweeps}
        self.plain_cells = [cell for row in self.plain.values() for cell in row]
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
        if isinstance(cell, SweptCell):
            return any(map(self.progress_collapsed, cell.points))
        seen = cell.tally.progress_seen
        if cell.standing == "unclear" or seen is None or seen >= PROGRESS_COLLAPSED_BELOW:
            return False
        peers = (peer for peer in self.unfolded[cell.scenario] if peer.standing != "unclear")
        best = max(peer.tally.progress_seen or 0 for peer in peers)
        return best >= 2 * PROGRESS_COLLAPSED_BELOW or not cell.runs[0].start.faults

    def within_chance_of(self, cell: Cell) -> list[str]:
        """The strategies that held up beside a cell whose few missed results may be bad luck."""
        missed, size = cell.tally.outcomes["missed"], cell.tally.size
        if isinstance(cell, SweptCell) or list(cell.tally.harms) != ["missed"]:
            return []
        if cell.is_control or missed > RARE_UP_TO * size:
            return []
        return [
            peer.strategy
            for peer in self.unfolded[cell.scenario]
            if peer.standing == "held up"
            and not compare_counts((missed, size), (0, peer.tally.size)).significant
        ]

    def _engine(self, run: Run) -> str:
        return f" ({run.start.engine})" if len(self.engines) > 1 else ""

    def _fold(self) -> None:
        """A point that was run alone is an ordinary scenario."""
        files = defaultdict[tuple[object, ...], list[list[Cell]]](list)
        for scenario, row in self.unfolded.items():
            point, engine = row[0].runs[0].start.point, row[0].runs[0].start.engine
            keys = [swept.key for swept in point.keys] if point else []
            files[(point.sweep, engine, *keys) if point else (scenario,)].append(row)
        for rows in files.values():
            if len(rows) == 1:
                self.rows[rows[0][0].scenario] = rows[0]
            else:
                sweep = Sweep(rows, self._engine(rows[0][0].runs[0]))
                self.rows[sweep.name], self.sweeps[sweep.name] = list(sweep.cells), sweep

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
