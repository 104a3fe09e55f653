"""Measures how often the rule for "is A worse than B" says so, wrongly and rightly.

`python -m tools.error_rates` writes docs/results/data/error-rates.csv. No margin is used,
since a margin can only lower both rates.
"""

import math
from collections.abc import Callable
from functools import partial
from random import Random
from statistics import NormalDist, fmean

from chaoslab_reports.stats import comparison as rule
from chaoslab_reports.stats.confidence import Estimate, order_bounds, percentile, rate, ratio_reach
from tools.results import tables
from tools.results.pages import updating

TRIALS = 2000
DEVICES = 100  # on each side
SAME_PLAN = 0.8  # the correlation of a device's luck between two runs of one plan

Values = list[float]
_ONE_IN = {False: NormalDist().inv_cdf(0.9), True: NormalDist().inv_cdf(0.75)}


def _harm(luck: float, worse: bool) -> float:
    return luck > _ONE_IN[worse]


def _cost(luck: float, worse: bool) -> float:
    return math.exp(luck / 2) * (1.25 if worse else 1)


def _tail(luck: float, worse: bool) -> float:
    return math.exp(luck / 2) * (5 if worse and luck > _ONE_IN[False] else 1)


def _mean(values: Values) -> Estimate:
    mean, reach = fmean(values), ratio_reach([(value, 1) for value in values])
    return Estimate(mean, mean - reach, mean + reach)


def _percentile(rank: int, values: Values) -> Estimate:
    return Estimate(percentile(values, rank) or 0, *order_bounds(sorted(values), rank, len(values)))


def _rate(values: Values) -> Estimate:
    return rate(int(sum(values)), len(values))


# For each figure: the real change, a device's value given its luck, and the figure's estimate.
FIGURES: dict[str, tuple[str, Callable[[float, bool], float], Callable[[Values], Estimate]]] = {
    "count": ("10% harmed to 25%", _harm, _rate),
    "mean": ("25% more", _cost, _mean),
    "median": ("25% more", _cost, partial(_percentile, 50)),
    "p99": ("The slowest tenth take 5 times as long", _tail, partial(_percentile, 99)),
}
# The paired form compares means, as a count is.
CASES = [
    (figure, form)
    for figure in FIGURES
    for form in ("paired", "unpaired", "intervals")
    if form != "paired" or figure in ("count", "mean")
]


def share_called_worse(
    figure: str, form: str, *, worse: bool, same_plan: bool, trials: int
) -> float:
    """Of seeded trials in which A really is `worse` than B, or is just like it."""
    _, value, estimate = FIGURES[figure]
    random, shared, called = Random(1), SAME_PLAN * same_plan, 0
    for _ in range(trials):
        luck = [random.gauss() for _ in range(DEVICES)]
        b = [value(each, False) for each in luck]
        a = [value(shared * x + math.sqrt(1 - shared**2) * random.gauss(), worse) for x in luck]
        if form == "paired":
            found = rule.compare_paired(a, b)
        elif form == "unpaired":
            found = rule.compare_unpaired(estimate(a).value, estimate(b).value, [(a, b)])
        else:
            found = rule.compare_estimates(estimate(a), estimate(b))
        called += found.result == "worse"
    return called / trials


def table_row(figure: str, form: str, same_plan: bool, trials: int = TRIALS) -> tables.Row:
    share = partial(share_called_worse, figure, form, same_plan=same_plan, trials=trials)
    return {
        "figure": figure,
        "form_of_test": form,
        "correlation_between_sides": SAME_PLAN * same_plan,
        "trials": trials,
        "devices_per_side": DEVICES,
        "false_alarms_percent": 100 * share(worse=False),
        "real_change": FIGURES[figure][0],
        "real_change_found_percent": 100 * share(worse=True),
    }


if __name__ == "__main__":
    rows = [table_row(*case, same_plan) for case in CASES for same_plan in (False, True)]
    with updating() as results:
        tables.write(results / "data/error-rates.csv", rows)
