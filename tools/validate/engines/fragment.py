"""The comparisons as a part of docs/fidelity.md."""

import math
from collections.abc import Sequence

from chaoslab_reports.checker.run import Run
from tools.validate.engines.comparison import (
    EDGE_COUNT,
    EDGE_SHARE,
    NOTICE_SHARE,
    STANDARD_ERRORS,
    Comparison,
    fault_delays,
    has_chance,
    notice,
)

CHART = "engines.png"

_COLUMNS = {
    "shown": "Shown",
    "missed_terminal": "Missed",
    "duplicate_jobs": "Duplicates",
    "progress": "Progress seen",
    "requests": "Requests",
}


def fragment(comparisons: Sequence[Comparison], notice_s: float) -> str:
    scenarios = {each.pair.scenario.name: each.pair.scenario for each in comparisons}
    sizes = ", ".join(
        f"`{name}` {scenario.devices.count} for {scenario.duration:.0f} s"
        for name, scenario in scenarios.items()
    )
    method = (
        f"Each headline scenario is cut down and run with seed 1 on both engines (devices: {sizes}"
        "). Verdicts and outcomes must be equal; requests, connections and progress events seen "
        f"within {EDGE_SHARE:.0%} or {EDGE_COUNT}; and the median time to notice within "
        f"{NOTICE_SHARE:.0%} or {notice_s * 1000:.0f} ms. Where packets are lost or the gateway "
        f"has a capacity, a count may differ by {STANDARD_ERRORS} standard errors of the "
        "differences between each device and itself."
    )
    chart = f"![Median time to notice on each engine](fidelity/{CHART})"
    limits = "\n".join(f"- {limit}" for limit in _limits(comparisons))
    return "\n\n".join([method, table(comparisons), chart, limits]) + "\n"


def table(comparisons: Sequence[Comparison], live: str = "`live`") -> str:
    heads = ["Scenario", "Strategy", "Verdict", *_COLUMNS.values(), "Notice, s", "Agrees"]
    rows = [heads, ["---"] * len(heads), *map(_row, comparisons)]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"A cell with two values has `sim`, then {live}.\n\n{lines}"


def _row(comparison: Comparison) -> list[str]:
    scenario, sim, live, _ = comparison.pair
    counts = (comparison.counts[name] for name in _COLUMNS)
    agrees = "yes, but notice by chance" if comparison.notice_by_chance else "yes"
    if comparison.disagreements:
        agrees = f"**no**: {', '.join(comparison.disagreements)}"
    return [
        f"`{scenario.name}`",
        f"`{sim.start.strategy}`",
        _both(sim.verdict, live.verdict),
        *(_both(count.sim, count.live) for count in counts),
        _both(_seconds(sim), _seconds(live)),
        agrees,
    ]


def _both(sim: object, live: object) -> str:
    return str(sim) if sim == live else f"{sim} / {live}"


def _seconds(run: Run) -> str:
    median = notice(run)
    return "none" if median is None else "never" if median == math.inf else f"{median:.3f}"


def _limits(comparisons: Sequence[Comparison]) -> list[str]:
    limits = [
        "Both engines run the same link, gateway, clients and server. So this checks the virtual "
        "clock, the in-memory wire and Toxiproxy's part, and cannot show a fault that they share.",
        "`sim` charges nothing for CPU. So `live` is later by the time that the lab and the server "
        "take, and a client that asks again after each answer makes slightly fewer requests.",
    ]
    if late := [delay for each in comparisons for delay in fault_delays(each.pair)]:
        limits.append(
            f"On `live`, faults took hold up to {max(late) * 1000:.0f} ms late. Toxiproxy takes "
            "devices in turn, so the full check spreads their faults over some seconds. One that "
            "hits many devices at one instant comes later, and more gets through before it."
        )
    if missed := sum(each.notice_by_chance for each in comparisons):
        limits.append(
            f'"By chance" marks the {missed} of {len(comparisons)} runs whose medians are further '
            "apart than the bound, while their 95% intervals overlap. The engines do not lose or "
            "refuse the same packets and requests, so the sample is too small to confirm it."
        )
    if lucky := [each.counts["requests"] for each in comparisons if has_chance(each.pair)]:
        widest = max(count.allowed / count.sim for count in lucky)
        limits.append(
            f"Where chance has a part, requests could differ by up to {widest:.0%} unnoticed. Harm "
            "to a few devices in a hundred, such as a double charge, is too rare to compare."
        )
    return limits
