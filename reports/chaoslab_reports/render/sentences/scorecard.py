"""The scenario-by-strategy scorecard, of the page and the outcomes chart: its tiles and layout."""

from collections import Counter

from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.analysis.sweeps import SweptResult
from chaoslab_reports.checker.metrics import HARMS
from chaoslab_reports.checker.outcomes import OUTCOME_METRICS
from chaoslab_reports.render.document import Tone
from chaoslab_reports.render.sentences.findings import counts, figure
from chaoslab_reports.wording import counted, percent, requests, seconds

_MOST_COLUMNS = 6
_GLOSSARY = (
    "Missed: the job ended, but the screen did not say so in time. Duplicated: the job ran more "
    "than once. Notice p99: from a job's end to the screen, for 99% of results. Recovery: the same "
    "from the last fault's end. Requests are per operation, and requests/min per waiting device "
    "during a fault."
)


class Scorecard:
    """Where each result goes. Strategies that scenarios share keep a column of their own."""

    def __init__(self, matrix: ResultMatrix) -> None:
        # One that ran in a single scenario would waste a column.
        shared = [name for name in matrix.strategies if len(matrix.of_strategy(name)) > 1]
        own = Counter(r.scenario for r in matrix.results if r.strategy not in shared)
        self.shared = shared if len(shared) + max(own.values(), default=0) <= _MOST_COLUMNS else []
        self.rows: dict[str, list[StrategyResult | None]] = {}  # None is a shared one, not run
        for scenario, row in matrix.rows.items():
            by_name = {result.strategy: result for result in row}
            self.rows[scenario] = [*(by_name.pop(n, None) for n in self.shared), *by_name.values()]
        self.columns = min(max(map(len, self.rows.values()), default=1), _MOST_COLUMNS)


def glossary(matrix: ResultMatrix) -> str:
    seen = {harm for result in matrix.results for harm in result.tally.harms}
    rarer = (word for word in HARMS if word in seen - {"duplicated", *OUTCOME_METRICS})
    return " ".join([_GLOSSARY, *(f"{word.capitalize()}: {HARMS[word].meaning}" for word in rarer)])


def tone(matrix: ResultMatrix, result: StrategyResult) -> Tone:
    if not result.held_up:
        return "bad" if result.went_wrong else "unclear"
    return "costly" if _prices(matrix, result) else "good"


def tile_lines(matrix: ResultMatrix, result: StrategyResult) -> list[str]:
    """What a tile says: its headline, and then its notes."""
    first, *notes = counts(result)
    if result.unclear:
        return ["inconclusive" if result.inconclusive else "unclear", first, *notes]
    planned = ["as expected: a control"] * result.wrong_as_planned
    if isinstance(result, SweptResult):
        repeats = sum(bool(point.total("steps_repeated")) for point in result.points)
        steps = [f"steps repeated at {counted(repeats, 'point')}"] * bool(repeats)
        return [first, *(notes + planned if result.went_wrong else _prices(matrix, result) + steps)]
    if result.went_wrong:
        if result.kinds_differ:
            notes += [f"{kind}: {t.harmed:,} of {t.size:,}" for kind, t in result.by_kind.items()]
        notes += ["within chance of none"] * bool(matrix.within_chance_of(result))
        return [first, *notes, *_steps(result), *_prices(matrix, result), *planned]
    notes += [f"notice p99 {seconds(result.tally.notice(99))}", *_delays_by_kind(result)]
    for way in ("send", "receive"):
        notes += [f"{way} p99 {seconds(delay)}" for delay in result.figures(f"{way}_p99_s")]
    notes += _steps(result)
    if result.was_cut_off and result.per_seed("recovery_s"):
        notes.append(f"recovery {figure(result, 'recovery_s')}")
    if not (result.waited_cut_off and result.per_seed("storm_rate")):
        notes.append(requests(*result.figures("requests")))
    elif not result.stormed:
        notes.append(_rate(result))
    return [first, *_prices(matrix, result), *notes]


def _prices(matrix: ResultMatrix, result: StrategyResult) -> list[str]:
    if isinstance(result, SweptResult):
        points = {
            "storm": sum(point.stormed for point in result.points),
            "progress collapsed": sum(map(matrix.progress_collapsed, result.points)),
        }
        return [f"{name} at {counted(count, 'point')}" for name, count in points.items() if count]
    prices = [f"storm: {_rate(result)}"] * result.stormed
    if result.held_up and matrix.progress_collapsed(result):
        prices.append(f"{percent(result.tally.progress_seen)} of progress seen")
    return prices


def _rate(result: StrategyResult) -> str:
    return f"{figure(result, 'storm_rate')} requests/min"


def _steps(result: StrategyResult) -> list[str]:
    repeated, takeovers = int(result.total("steps_repeated") or 0), result.per_seed("takeover_s")
    notes = [f"{counted(repeated, 'step')} repeated"] * bool(repeated)
    return notes + [f"takeover {figure(result, 'takeover_s')}"] * bool(takeovers)


def _delays_by_kind(result: StrategyResult) -> list[str]:
    """The p99 of web and of mobile. Only for a wide gap, since a p99 rests on few results."""
    times = {kind: tally.notice(99) or 0 for kind, tally in result.by_kind.items()}
    if max(times.values()) < max(3 * min(times.values()), min(times.values()) + 1):
        return []
    return [f"{kind}: {seconds(time)}" for kind, time in times.items()]
