"""The title of each chart, which is its answer. Each function is named for its chart.

A sweep's chart has `sweeps.finding` as its title.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product

from chaoslab_reports.analysis import findings
from chaoslab_reports.analysis.proxy import ProxyFindings
from chaoslab_reports.analysis.ranking import Ranking
from chaoslab_reports.analysis.safeguards import SafeguardMatrix
from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.analysis.timeline import OperationTimeline
from chaoslab_reports.checker.metrics import HARMS
from chaoslab_reports.checker.run import Run
from chaoslab_reports.render.sentences.findings import difference
from chaoslab_reports.render.sentences.sweeps import heading, worded
from chaoslab_reports.render.sentences.timeline import outcome_label
from chaoslab_reports.wording import between, count_range, counted, listed, number, seconds


def harms(results: list[StrategyResult]) -> str:
    """In how many cases each harm was done."""
    kinds = Counter(harm for result in results for harm in result.tally.harms)
    whole = counted(len(results), "case")
    found = (f"{HARMS[harm].present} in {count} of {whole}" for harm, count in kinds.most_common())
    return listed(found).capitalize()


def notice(row: Sequence[StrategyResult], metric: str) -> str:
    """Who was quickest of those that did no clear harm, and who did."""
    sound = [each for each in row if not (each.unclear or each.did_harm) and each.figures(metric)]
    parts = []
    if gap := findings.difference(row, metric):
        parts.append(difference(gap))
    elif sound:
        times = between([seconds(time) for time in sorted(e.figures(metric)[0] for e in sound)])
        tie = "tie, with" if len(sound) > 1 else "has"
        parts.append(f"{listed((each.label for each in sound), 4)} {tie} a p99 of {times}")
    if harmful := [each.label for each in row if each.did_harm]:
        parts.append(f"{listed(harmful, 4)} did harm")
    return "; ".join(parts) or "the runs are too unclear to compare"


def rankings(panels: Sequence[Ranking]) -> list[str]:
    """What one metric says of the strategies in some scenarios: in full, and then more briefly."""
    compared = [each for each in panels if len(each.compared) > 1]
    differing = [each for each in panels if each.gaps]
    if differing:
        some = "all" if len(differing) == len(panels) else f"{len(differing)} of"
        extent = f" in {some} {len(panels)} scenarios" * (len(panels) > 1)
        # A gap is named only if it is the same one wherever there is any.
        first, *rest = map(_gaps, differing)
        claims = [claim for claim in first if all(claim in other for other in rest)]
        claims = [claim + extent for claim in (*claims, "strategies differ")]
    elif compared:
        extent = " in any scenario" if len(compared) == len(panels) else " where compared"
        claims = ["no clear difference" + extent * (len(panels) > 1)]
    elif any(len(each.conclusive) > 1 for each in panels):
        claims = ["no intervals, so no ranking"]
    elif len(panels) == 1 and panels[0].conclusive:
        ((name,), found) = panels[0].conclusive, panels[0]
        value = worded(found.metric.name, found.readings[name].estimate.value)
        claims = [f"{value} with {found.results[name].label}"]
    else:
        return [] if any(each.conclusive for each in panels) else _headed(panels, ["inconclusive"])
    return _headed(panels, claims)


def _headed(panels: Sequence[Ranking], claims: list[str]) -> list[str]:
    return [f"{heading(panels[0].metric.name)}: {claim}" for claim in claims]


def _gaps(found: Ranking) -> list[str]:
    """Who is apart from all the rest. A lead that came with harm is not told without it."""
    if not found.is_clean_split:
        return []
    best, worst = ("highest", "lowest") if found.metric.higher_is_better else ("lowest", "highest")
    harmful = list(filter(found.did_harm, found.front))
    but = f", but {'did' if harmful == found.front else 'some did'} harm" * bool(harmful)
    front, rest = (listed(found.labels(side)) for side in (found.front, found.behind))
    ahead = f"{front} {'is' if len(found.front) == 1 else 'tie for'} {best}{but}"
    behind = f"{rest} {'is' if len(found.behind) == 1 else 'are'} {worst}"
    if harmful and not all(map(found.did_harm, found.behind)):
        return [ahead]  # or the harmless would look like the worse choice
    return [ahead, behind] if len(found.front) <= len(found.behind) else [behind, ahead]


def brief(title: str) -> str:
    """A title with the field's short name for a percentile."""
    return re.sub(r"^(\d+)th percentile of the ", r"p\1 ", title)


def requests(runs: Mapping[str, Run]) -> str:
    """Who peaked highest, of runs by their labels."""
    peaks = {label: run.peak_rps for label, run in runs.items() if not run.in_doubt}
    if not peaks:
        return "the runs are inconclusive, so their load supports no claim"
    high = max(peaks.values())
    busiest = [name for name in peaks if peaks[name] == high]
    found = f"{listed(busiest, 4)} {'tie, peaking' if len(busiest) > 1 else 'peaked'} at "
    found += f"{counted(high, 'request')} a second"
    # The quietest is not singled out: it may be quiet only because it gave up.
    if rest := {name: peak for name, peak in peaks.items() if peak < high}:
        who = listed(rest) if len(rest) == 1 else "the others"
        found += f", {who} at {count_range(list(rest.values()))}"
    return found


def real_app(found: ProxyFindings) -> str:
    """How fast the app behind the proxy sent requests."""
    during, outside = found.during_faults.per_minute, found.outside_faults.per_minute
    if during is None:
        return f"The app peaked at {counted(found.run.peak_rps, 'request')} a second"
    rest = "" if outside is None else f", and {number(outside)} outside them"
    return f"The app sent {number(during)} requests a minute during faults{rest}"


def timeline(found: OperationTimeline) -> str:
    start, operation = found.start, found.operation
    if start.real_app:
        return f"The real app's operation {operation.id} was {outcome_label(operation)}"
    return (
        f"With {start.strategy} in {start.scenario}, operation {operation.id} "
        f"on a {operation.kind} device was {outcome_label(operation)}"
    )


def safeguard_costs(matrix: SafeguardMatrix) -> str:
    """The cheapest and dearest transports."""
    clauses = []
    for metric, unit in (("requests", ""), ("radio_joules", " J")):
        pairs = product(matrix.transports, matrix.protocols)
        calm = ((matrix.cost(name, protocol, metric)[0], name) for name, protocol in pairs)
        known = sorted({(round(value, 1), name) for value, name in calm if value is not None})
        if not known:
            return "No calm run gave a cost"
        # Those that round to the same figure are named together, so that a tie gets no winner.
        ends = {end: listed(n for v, n in known if v == end) for end in (known[0][0], known[-1][0])}
        clauses.append(" to ".join(f"{end:,.1f}{unit} ({who})" for end, who in ends.items()))
    load, energy = clauses
    return f"With no fault, requests per operation are {load}; modelled radio energy is {energy}"
