"""Which strategies in one scenario did significantly more harm than which, and which tie."""

import math
from collections.abc import Collection, Sequence

from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.checker.metrics import HARMS
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.run import operations_by_device
from chaoslab_reports.stats.comparison import ALPHA, compare_counts
from chaoslab_reports.stats.confidence import interval

# Missed results are rare if they are at most the first share, and could be under the second.
_RARE_SEEN, _RARE_TRUE = 0.02, 0.01


def compare_harm(row: Sequence[StrategyResult], points: int) -> None:
    """Sets `worse_than` and `missed_few` in each result. `points` is 1 outside a sweep."""
    # The figures choose the pair, so each pair at each point has its chance of a false gap.
    alpha = ALPHA / max(1, math.perm(len(row), 2)) / points

    def has_more(one: StrategyResult, other: StrategyResult, harms: Collection[str]) -> bool:
        counts = _devices_with(one, harms), _devices_with(other, harms, or_undecided=True)
        return compare_counts(*counts, alpha).result == "worse"

    for result in (each for each in row if each.went_wrong):
        peers = [peer for peer in row if peer is not result and not peer.inconclusive]
        result.worse_than = [peer.strategy for peer in peers if has_more(result, peer, HARMS)]
        clear = [peer for peer in peers if not peer.in_doubt]
        if _missed_rarely(result) and clear and result.verdict != "fail" and not result.in_doubt:
            result.missed_few = not any(has_more(result, peer, ["missed"]) for peer in clear)


def _missed_rarely(result: StrategyResult) -> bool:
    """Whether it missed results, but few of those that a fault reached."""
    tally = result.tally
    if (exposed := tally.partly_exposed) and exposed.count("missed"):
        tally = exposed  # the rest would water the rate down
    missed = result.tally.count("missed")
    few = 0 < missed <= _RARE_SEEN * tally.size and interval(missed, tally.size)[0] <= _RARE_TRUE
    return few and result.tally.count("never_shown") <= _RARE_TRUE * tally.size


def _devices_with(
    result: StrategyResult, harms: Collection[str], *, or_undecided: bool = False
) -> tuple[int, int]:
    """How many devices came to any of those harms, and of how many.

    A device's operations share its link, so it counts once.
    """

    def counts(operation: Operation) -> bool:
        may = or_undecided and (operation.is_open or operation.awaits_messages)
        return may or any(harm in harms for harm in operation.harms)

    devices = [own for run in result.counted for own in operations_by_device(run).values()]
    return sum(any(map(counts, own)) for own in devices), len(devices)
