"""What a set of runs shows: who did the least harm, each harm, and the other clear differences.

What cannot be told apart is a tie, and a result that is unclear supports no finding.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from chaoslab_reports.analysis.ranking import Ranking
from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.stats.comparison import Margin

# The least gap worth a sentence: a tenth, and 0.1 s or 10 points of a share.
_MATTERS = Margin(relative=0.1, at_least=0.1)
_COSTS = ("requests", "bytes", "radio_joules")


@dataclass(frozen=True)
class Headline:
    """How the strategies that ran in every scenario stand on harm."""

    front: list[str]  # nowhere significantly worse than another
    behind: dict[str, list[str]]  # with the scenarios in which each is
    unclear: list[str]
    harmful: list[str]  # any of those that did more harm than a tie allows


@dataclass(frozen=True)
class HarmByStrategy:
    """One harm, or several together, with each strategy."""

    done: dict[str, list[StrategyResult]]  # where it was done, by strategy
    tied: list[StrategyResult]  # those that missed too few to rank, and their peers with none
    none: list[str]
    unclear: list[str]


@dataclass(frozen=True)
class Difference:
    """A significant gap in one scenario, among the strategies that did no clear harm there."""

    metric: str
    ahead: dict[StrategyResult, float]
    behind: dict[StrategyResult, float]


def headline(matrix: ResultMatrix) -> Headline:
    """Only strategies that met the same scenarios are compared, or an untried one would win."""
    names = matrix.compared
    results = [each for row in matrix.unfolded.values() for each in row if each.strategy in names]
    worse: dict[str, dict[str, None]] = {}
    for each in (each for each in results if set(each.worse_than).intersection(names)):
        worse.setdefault(each.strategy, {})[matrix.row_of[each.scenario]] = None
    unclear = {each.strategy for each in results if each.in_doubt}
    harmful = {each.strategy for each in results if each.did_harm}
    front = [name for name in names if name not in worse.keys() | unclear]
    return Headline(
        front,
        {name: list(worse[name]) for name in names if name in worse},
        [name for name in names if name not in (*front, *worse)],
        [name for name in names if name in harmful],
    )


def harm_by_strategy(matrix: ResultMatrix, words: Sequence[str]) -> HarmByStrategy:
    """Who did any of these harms. The strategies that are compared come first."""
    found, may_tie = HarmByStrategy({}, [], [], []), list(words) == ["missed"]
    results = [each for row in matrix.unfolded.values() for each in row]
    for name in dict.fromkeys([*matrix.compared, *matrix.strategies]):
        own = [each for each in results if each.strategy == name]
        hit = [each for each in own if each.went_wrong and each.tally.having(words)]
        if clear := [each for each in hit if not (may_tie and each.missed_few)]:
            found.done[name] = clear
        elif any(each.in_doubt for each in own):
            found.unclear.append(name)
        elif not hit and (list(words) != ["storming"] or could_show_storm(own)):
            found.none.append(name)
    for row in matrix.unfolded.values():
        if may_tie and any(each.missed_few for each in row):
            clean = [e for e in row if not (e.in_doubt or e.tally.count("missed"))]
            found.tied.extend(each for each in row if each.missed_few or each in clean)
    return found


def could_show_storm(results: Sequence[StrategyResult]) -> bool:
    """Whether the server turned any app away for long enough to tell a storm from none."""
    return any(o.pressure.could_show_storm for each in results for o in each.tally.operations)


def delay_metric(row: Sequence[StrategyResult]) -> str:
    """How soon results came. Where an outage held the slowest up, that is the time to recover.

    The time to notice would then be mostly the outage itself.
    """
    measured = all(each.figures("recovery_s") for each in row if each.held_up)
    held_back = any(each.was_cut_off and each.tally.slowest_awaited_recovery for each in row)
    return "recovery_s" if held_back and measured else "notice_p99_s"


def gaps_that_matter(ranking: Ranking) -> list[tuple[str, str]]:
    found = {name: each.estimate.value for name, each in ranking.readings.items()}
    return [(a, b) for a, b in ranking.gaps if _MATTERS.separates(found[a], found[b])]


def difference(row: Sequence[StrategyResult], metric: str) -> Difference | None:
    """The best, and those that it clearly beats. To be quick or cheap by doing harm is no merit."""
    ranking = Ranking([each for each in row if not (each.unclear or each.did_harm)], metric)
    value = {name: ranking.readings[name].estimate.value for name in ranking.compared}
    if not (gaps := gaps_that_matter(ranking)):
        return None
    order = sorted(value, key=value.__getitem__, reverse=ranking.metric.higher_is_better)
    best = next(name for name in order if any(name == a for a, _ in gaps))
    behind = [name for name in value if (best, name) in gaps]
    ahead = [name for name in value if all((name, other) in gaps for other in behind)]
    return Difference(
        metric, *({ranking.results[name]: value[name] for name in side} for side in (ahead, behind))
    )


def differences(matrix: ResultMatrix) -> Iterator[Difference]:
    """What sets strategies apart besides harm: first what the person sees, and then the costs."""
    rows = list(matrix.plain.values())
    seen = ("progress_seen", "send_p99_s", "receive_p99_s")
    asked = [(row, metric) for row in rows for metric in (delay_metric(row), *seen)]
    if rows:  # the calmest scenario's costs are nearest to those of an ordinary day
        calmest = min(rows, key=lambda row: (bool(row[0].start.faults), _harmed(row)))
        asked += [(calmest, metric) for metric in _COSTS]
    return filter(None, (difference(row, metric) for row, metric in asked))


def _harmed(row: Sequence[StrategyResult]) -> int:
    return sum(each.tally.harmed for each in row)
