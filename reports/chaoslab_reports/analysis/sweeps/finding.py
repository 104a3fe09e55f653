"""What a sweep says about one metric. A gap is claimed only between intervals that do not meet."""

import math
from collections import defaultdict
from itertools import combinations

from chaoslab_reports.analysis.sweeps.places import where
from chaoslab_reports.analysis.sweeps.quantities import heading, worded
from chaoslab_reports.analysis.sweeps.sweep import Point, Readings, Sweep
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import OverSeeds
from chaoslab_reports.stats.comparison import Margin, compare_estimates
from chaoslab_reports.stats.confidence import Estimate
from chaoslab_reports.wording import counted, listed

_MOST_LEADS = 3
_BY_CHANCE = 0.01  # of the points
# Without loss the sim gives bands of no width, and a few bytes would make a lead.
_LEAST_GAP = 0.02

_Rankable = dict[Point, dict[str, Estimate]]


def finding(sweep: Sweep, metric: str) -> str:
    readings = sweep.readings[metric]
    names = [name for name in sweep.strategies if any(name in row for row in readings.values())]
    clear = {
        point: {name: row[name].estimate for name in names}
        for point, row in readings.items()
        if len(row) == len(names) and not any(each.inconclusive for each in row.values())
    }
    if not clear:
        return f"{heading(metric)}: no point is conclusive for every strategy"
    if not any(found.has_band for row in clear.values() for found in row.values()):
        one_seed = isinstance(METRICS[metric].estimator, OverSeeds) and all(
            len(cell.runs) == 1 for row in sweep.points.values() for cell in row.values()
        )
        parts = [f"{'one seed gives' if one_seed else 'there is'} no band, so no gap is claimed"]
    elif len(names) == 1:
        parts = [_course(sweep, metric, names[0], clear)]
    else:
        parts = _ranking(sweep, metric, clear)
    parts += _nevers(sweep, readings, names)
    empty = [point for point, row in readings.items() if not row]
    if left := len(readings) - len(clear) - len(empty):
        parts.append(f"{counted(left, 'point')} cannot be compared")
    if empty:
        parts.append(f"there is no value {where(sweep, empty)}")
    return f"{heading(metric)}: {'; '.join(parts)}"


def _ranking(sweep: Sweep, metric: str, clear: _Rankable) -> list[str]:
    fewest = {point: _leaders(row, metric) for point, row in clear.items()}
    leads = {
        leaders: [point for point, row in clear.items() if _are_ahead(leaders, row, metric)]
        for leaders in dict.fromkeys(filter(None, fewest.values()))
    }
    # Among hundreds of points, a few gaps open by chance alone.
    solid = [leaders for leaders in leads if len(leads[leaders]) > _BY_CHANCE * len(clear)]
    most = sorted(solid, key=lambda leaders: -len(leads[leaders]))[:_MOST_LEADS]
    told = [leaders for leaders in leads if leaders in most]
    names = list(next(iter(clear.values())))
    parts = [_lead(sweep, metric, leaders, names, leads[leaders]) for leaders in told]
    if any(not set(one) & set(other) for one, other in combinations(told, 2)):
        parts[0] = f"the order crosses over: {parts[0]}"
    level = [point for point, leaders in fewest.items() if not leaders]
    # "Elsewhere" must mean every other point, so it goes if a lead or a point is left out.
    complete = len(told) == len(leads) and len(clear) == len(sweep.points)
    if level and (complete or not parts):
        place = "elsewhere" if parts else where(sweep, level)
        parts.append(_no_lead([clear[point] for point in level], metric, place))
        # Harm is known from one case, long before the bands of its share part.
        rows = [sweep.readings[metric][point] for point in level]
        harmed = [name for name in names if any(row[name].went_wrong for row in rows)]
        if METRICS[metric].is_share and harmed:
            parts[-1] += f", though {listed(harmed, 3)} went wrong"
    return parts


def _leaders(row: dict[str, Estimate], metric: str) -> tuple[str, ...]:
    """The fewest strategies that a gap sets ahead of all the others."""
    order = sorted(row, key=lambda name: row[name].value, reverse=METRICS[metric].higher_is_better)
    groups = (tuple(name for name in row if name in order[:cut]) for cut in range(1, len(order)))
    return next((group for group in groups if _are_ahead(group, row, metric)), ())


def _are_ahead(leaders: tuple[str, ...], row: dict[str, Estimate], metric: str) -> bool:
    pairs = ((row[leader], row[name]) for leader in leaders for name in row if name not in leaders)
    return all(_is_better(*pair, metric=metric) for pair in pairs)


def _is_better(a: Estimate, b: Estimate, *, metric: str) -> bool:
    margin = Margin(relative=0 if METRICS[metric].is_share else _LEAST_GAP)
    found = compare_estimates(a, b, margin, higher_is_better=METRICS[metric].higher_is_better)
    return found.result == "better"


def _lead(
    sweep: Sweep, metric: str, leaders: tuple[str, ...], names: list[str], points: list[Point]
) -> str:
    best, worst = (
        ("highest", "lowest") if METRICS[metric].higher_is_better else ("lowest", "highest")
    )
    behind = [name for name in names if name not in leaders]
    said = f"{listed(leaders, 4)} {'is' if len(leaders) == 1 else 'are'} {best}"
    if len(behind) == 1 < len(leaders):
        said = f"{behind[0]} is {worst}"
    said += f" {where(sweep, points)}"
    # A strategy can be cheap or quick because it gave up.
    rows = [sweep.readings[metric][point] for point in points]
    wrong = sum(any(row[name].went_wrong for name in leaders) for row in rows)
    if wrong and metric != "shown":
        culprits = [name for name in leaders if any(row[name].went_wrong for row in rows)]
        who = "it" if len(leaders) == 1 else culprits[0] if len(culprits) == 1 else "a leader"
        place = "there" if wrong == len(points) else f"at {wrong:,} of those"
        said += f" (but {who} went wrong {place})"
    return said


def _no_lead(rows: list[dict[str, Estimate]], metric: str, place: str) -> str:
    pairs = [(a, b) for row in rows for a in row.values() for b in row.values()]
    if any(_is_better(a, b, metric=metric) for a, b in pairs):
        return (
            f"none is clearly {'highest' if METRICS[metric].higher_is_better else 'lowest'} {place}"
        )
    # Bands without an end meet whatever the truth is, which is no evidence of a tie.
    if any(found.low < found.high == math.inf for row in rows for found in row.values()):
        return f"open-ended bands give no ranking {place}".removesuffix(" throughout")
    margin = f" or {_LEAST_GAP:.0%}" * any(compare_estimates(a, b).significant for a, b in pairs)
    return f"{'both' if len(rows[0]) == 2 else 'all'} tie within the bands{margin} {place}"


def _course(sweep: Sweep, metric: str, name: str, clear: _Rankable) -> str:
    found = {point: row[name] for point, row in clear.items()}
    pairs = [
        (a, b)
        for a in found
        for b in found
        if compare_estimates(found[a], found[b]).result == "better"
    ]
    if not pairs and any(each.low < each.high == math.inf for each in found.values()):
        return f"open-ended bands give no trend for {name}"
    if not pairs:
        # As with a tie, one case of harm is known long before the bands of its share part.
        wrong = [point for point in clear if sweep.readings[metric][point][name].went_wrong]
        though = f", though it went wrong {where(sweep, wrong)}" if wrong else ""
        return f"{name} shows no change beyond its bands{though * (METRICS[metric].is_share)}"
    ends = min(pairs, key=lambda pair: (found[pair[0]].value, -found[pair[1]].value))
    low, high = (f"{worded(metric, found[end].value)} at {sweep.place(end)}" for end in ends)
    return f"{name} goes from {low} to {high}"


def _nevers(sweep: Sweep, readings: Readings, names: list[str]) -> list[str]:
    never = {
        name: [
            point
            for point, row in readings.items()
            if name in row and row[name].estimate.value == math.inf and not row[name].inconclusive
        ]
        for name in names
    }
    alike = defaultdict[tuple[Point, ...], list[str]](list)
    for name, points in never.items():
        if points:
            alike[tuple(points)].append(name)
    if len(alike) > 2:
        return [f'{listed((name for name in names if never[name]), 4)} reach "never"']
    return [f'"never" with {listed(who, 4)} {where(sweep, at)}' for at, who in alike.items()]
