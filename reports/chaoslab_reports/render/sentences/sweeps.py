"""A sweep in a few sentences, however many points it has."""

import math
from collections.abc import Callable, Iterable, Iterator

from chaoslab_reports.analysis.sweep_findings import Lead, NoLead, SweepFinding, Trend
from chaoslab_reports.analysis.sweeps import LEAST_GAP, Region, ResultAxis, SweepResults
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.stats.confidence import Estimate
from chaoslab_reports.wording import between, capital, counted, listed

_MOST_NAMED = 3
_Naming = Callable[[Iterable[str]], str]  # lists strategies by their labels


def extent(sweep: SweepResults) -> str:
    """What was varied, and which metrics could not be measured."""
    axes = (
        f"{axis.words} ({between(axis.labels) if axis.amounts else listed(axis.labels, 5)})"
        for axis in sweep.axes
    )
    metrics = [metric for metric in sweep.asked if metric not in sweep.readings]
    unmeasured = f" No point gave anything to measure {listed(metrics)} on." * bool(metrics)
    return f"{counted(len(sweep.points), 'point')} over {listed(axes)}.{unmeasured}"


def standings(sweep: SweepResults) -> Iterator[str]:
    """Where each strategy went wrong. One sentence for all those that never did."""
    if held := [result.label for result in sweep.results if result.held_up]:
        yield f"{listed(held, 12)} held up at every point run."
    for result in sweep.results:
        name, parts = result.strategy, []
        own = {point: row[name] for point, row in sweep.points.items() if name in row}
        if wrong := [point for point in own if own[point].did_harm]:
            harms = ", ".join(result.harmed_points)
            parts.append(f"went wrong {where(sweep.region(wrong))} ({harms})")
        if few := [point for point in own if own[point].went_wrong and point not in wrong]:
            parts.append(f"missed too few results to rank {where(sweep.region(few))}")
        if unclear := [point for point in own if own[point].unclear]:
            parts.append(f"is unclear {where(sweep.region(unclear))}")
        if parts:
            yield f"{result.label} {', and '.join(parts)}."


def value_range(sweep: SweepResults, metric: str, strategy: str) -> str:
    """A strategy's least and greatest value, over its conclusive points."""
    readings = [row[strategy] for row in sweep.readings[metric].values() if strategy in row]
    values = sorted(each.estimate.value for each in readings if not each.inconclusive)
    if not values:
        return "inconclusive" if readings else "no value"
    return between([worded(metric, value) for value in values])


def heading(metric: str) -> str:
    return capital(METRICS[metric].label)


def worded(metric: str, value: float) -> str:
    return METRICS[metric].estimate_unit.worded(value)


def band(metric: str, found: Estimate) -> str:
    """An interval, short enough for a cell of a heat map: only its upper end has the unit."""
    if not found.has_band:
        return "no interval"
    low, high = worded(metric, found.low), worded(metric, found.high)
    if low == high or found.high == math.inf:
        return low if low == high else f"\N{GREATER-THAN OR EQUAL TO} {low}"
    return f"{METRICS[metric].estimate_unit.bare(found.low)}\N{EN DASH}{high}"


def finding(sweep: SweepResults, metric: str) -> str:
    """What the sweep says about one metric. It is also the title of that metric's chart."""
    found = SweepFinding(sweep, metric)
    if found.obstacle == "no_clear_point":
        return f"{heading(metric)}: no point is conclusive for every strategy"

    def named(strategies: Iterable[str], most: int = 4) -> str:
        return listed((sweep.labels[name] for name in strategies), most)

    names = found.strategies
    order = ("highest", "lowest") if METRICS[metric].higher_is_better else ("lowest", "highest")
    parts = [_lead(lead, names, named, *order) for lead in found.leads]
    if found.obstacle:
        cause = "one seed gives" if found.obstacle == "one_seed" else "there is"
        parts.append(f"{cause} no interval, so no gap is claimed")
    if found.trend:
        parts.append(_trend(found.trend, sweep, metric, named(names)))
    if found.no_lead:
        parts.append(_no_lead(found.no_lead, names, named, order[0], elsewhere=bool(found.leads)))
    if len(found.never) > 2:
        who = (name for name in names if any(name in group for group, _ in found.never))
        parts.append(f'{named(who)} reach "never"')
    else:
        parts += [f'"never" with {named(who)} {where(region)}' for who, region in found.never]
    if found.not_compared:
        parts.append(f"{counted(found.not_compared, 'point')} cannot be compared")
    if found.no_value:
        parts.append(f"there is no value {where(found.no_value)}")
    return f"{heading(metric)}: {'the order crosses over: ' * found.crosses_over}{'; '.join(parts)}"


def where(region: Region) -> str:
    """Some points, in as few words as are true of exactly those."""
    if region.size == region.out_of:
        return "throughout"
    parts = [_values(axis, labels) for axis, labels in region.values]
    if parts and all(parts):
        return f"at {' with '.join(parts)}"
    return f"at {region.size:,} of {region.out_of:,} points"


def _values(axis: ResultAxis, labels: list[str]) -> str:
    first = axis.labels.index(labels[0])
    if axis.amounts and len(labels) > 2 and axis.labels[first : first + len(labels)] == labels:
        return f"{axis.words} {labels[0]} to {labels[-1]}"
    return f"{axis.words} {listed(labels)}" if len(labels) <= _MOST_NAMED else ""


def _lead(lead: Lead, names: list[str], named: _Naming, best: str, worst: str) -> str:
    alone, behind = len(lead.leaders) == 1, [name for name in names if name not in lead.leaders]
    said = f"{named(lead.leaders)} {'is' if alone else 'are'} {best}"
    if len(behind) == 1 and not alone:
        said = f"{named(behind)} is {worst}"
    if not lead.went_wrong:
        return f"{said} {where(lead.region)}"
    who = "it" if alone else named(lead.went_wrong) if len(lead.went_wrong) == 1 else "a leader"
    wrong = lead.wrong_points
    some = "there" if wrong == lead.region.size else f"at {wrong:,} of those"
    return f"{said} {where(lead.region)} (but {who} went wrong {some})"


def _no_lead(found: NoLead, names: list[str], named: _Naming, best: str, *, elsewhere: bool) -> str:
    place = " elsewhere" if elsewhere else f" {where(found.region)}"
    tie = f"{'both' if len(names) == 2 else 'all'} tie within their intervals"
    partly = found.region.size < found.region.out_of
    said = {
        "none_clear": f"none is clearly {best}{place}",
        "open_ended": f"open-ended intervals give no ranking{place * partly}",
        "tie": f"{tie}{place}",
        "tie_within_margin": f"{tie} or {LEAST_GAP:.0%}{place}",
    }[found.reason]
    return said + f", though {named(found.went_wrong)} went wrong" * bool(found.went_wrong)


def _trend(trend: Trend, sweep: SweepResults, metric: str, name: str) -> str:
    if trend.ends:
        low, high = (f"{worded(metric, value)} at {sweep.place(at)}" for at, value in trend.ends)
        return f"{name} goes from {low} to {high}"
    if trend.open_ended:
        return f"open-ended intervals give no trend for {name}"
    though = f", though it went wrong {where(trend.went_wrong)}" if trend.went_wrong else ""
    return f"{name} shows no change beyond its intervals{though}"
