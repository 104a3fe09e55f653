"""All the runs of a command, arranged by scenario and strategy."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from chaoslab_reports.analysis.harm_gaps import compare_harm
from chaoslab_reports.analysis.labels import strategy_labels
from chaoslab_reports.analysis.stacks import one_of_each, set_apart, setup_of
from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.analysis.sweeps import SweepResults, SweptResult
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.events import RunStarted

PROGRESS_COLLAPSED_BELOW = 0.25

ResultRows = dict[str, list[StrategyResult]]  # by scenario


class ResultMatrix:
    """A row of results for each scenario. Scenarios and strategies keep the order of the runs.

    In `rows`, a sweep is one scenario. `unfolded` has its points in its place, and `plain` neither.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        self.starts = [run.start for run in runs]
        self.setups = one_of_each(self.starts)
        self._namesakes = defaultdict[str, dict[object, RunStarted]](dict)
        for start in self.starts:
            self._namesakes[start.scenario][setup_of(start)] = start
        self.engines = list(dict.fromkeys(run.start.engine for run in runs))
        self.strategies = list(dict.fromkeys(run.start.strategy for run in runs))
        self.labels = strategy_labels(self.starts)
        self.seeds = sorted({run.start.seed for run in runs})
        grouped: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
        for run in runs:
            grouped[run.start.scenario + self._suffix(run.start)][run.start.strategy].append(run)
        self.unfolded: ResultRows = {
            scenario: [
                StrategyResult(scenario, name, own, self.labels[name]) for name, own in row.items()
            ]
            for scenario, row in grouped.items()
        }
        self.rows: ResultRows = {}
        self.sweeps: dict[str, SweepResults] = {}
        self.row_of: dict[str, str] = {}  # for each key of `unfolded`, that of `rows`
        self._fold()
        self.plain = {name: row for name, row in self.rows.items() if name not in self.sweeps}
        self.plain_results = [result for row in self.plain.values() for result in row]
        self.results = [result for row in self.rows.values() for result in row]
        # Those that ran everywhere. If none did, the one that ran the most stands alone.
        tried = Counter(result.strategy for result in self.results)
        self.compared = [name for name in tried if tried[name] == len(self.rows)]
        self.compared = self.compared or [name for name, _ in tried.most_common(1)]

    def of_strategy(self, strategy: str) -> list[StrategyResult]:
        return [result for result in self.results if result.strategy == strategy]

    def made_on(self, results: Sequence[StrategyResult]) -> str:
        """The protocol and stacks of some results, as far as that sets them apart from others."""
        starts = [run.start for each in results for run in each.runs]
        return set_apart(starts, self.setups) if len(starts) < len(self.runs) else ""

    def labelled(self, name: str, row: Sequence[StrategyResult]) -> str:
        """A row's name in words, with what it was made on where that is not said once for all."""
        made_on = self.made_on(row)
        name = row[0].title if row and name == row[0].scenario else name
        return f"{name} ({made_on})" if made_on and f"{made_on})" not in name else name

    def description(self, strategy: str) -> str:
        """A strategy's description.

        It is empty if scenarios define it differently: then no one text is true.
        """
        starts = (run.start for run in self.runs if run.start.strategy == strategy)
        found = {start.strategy_description for start in starts}
        return found.pop() if len(found) == 1 else ""

    def progress_collapsed(self, result: StrategyResult) -> bool:
        """Whether little progress was seen in time, unless a fault hid it from every strategy."""
        if isinstance(result, SweptResult):
            return any(map(self.progress_collapsed, result.points))
        seen = result.tally.progress_seen
        if result.unclear or seen is None or seen >= PROGRESS_COLLAPSED_BELOW:
            return False
        peers = (peer for peer in self.unfolded[result.scenario] if not peer.unclear)
        best = max(peer.tally.progress_seen or 0 for peer in peers)
        return best >= 2 * PROGRESS_COLLAPSED_BELOW or not result.start.faults

    def _suffix(self, start: RunStarted) -> str:
        """Parts the runs of one scenario that must not be pooled."""
        parts = [start.engine] * (len(self.engines) > 1)
        parts += filter(None, [set_apart([start], [*self._namesakes[start.scenario].values()])])
        return f" ({', '.join(parts)})" if parts else ""

    def _fold(self) -> None:
        """Makes one row of each sweep's points. A point that was run alone is a scenario."""
        files = defaultdict[tuple[object, ...], list[list[StrategyResult]]](list)
        for scenario, row in self.unfolded.items():
            point, suffix = row[0].start.point, self._suffix(row[0].start)
            keys = [swept.key for swept in point.keys] if point else []
            files[(point.sweep, suffix, *keys) if point else (scenario,)].append(row)
        for rows in files.values():
            for row in rows:
                compare_harm(row, len(rows))
            name, folded = rows[0][0].scenario, rows[0]
            if len(rows) > 1:
                sweep = SweepResults(rows, self._suffix(rows[0][0].start))
                name, folded, self.sweeps[sweep.name] = sweep.name, list(sweep.results), sweep
            self.rows[name] = folded
            self.row_of |= {row[0].scenario: name for row in rows}
