"""The comparisons as rows of a data file."""

from collections.abc import Sequence
from pathlib import Path

from tools.results import tables
from tools.validate.engines.comparison import Comparison, fault_delays, has_chance, notice

BY_CHANCE = "agrees, but the medians differ within their confidence intervals"

_COUNTS = {
    "shown": "shown",
    "missed_terminal": "missed_terminal",
    "duplicate_jobs": "duplicate_jobs",
    "progress": "progress_events_seen",
    "requests": "requests",
}


def write(path: Path, comparisons: Sequence[Comparison]) -> None:
    tables.write(path, [*map(_row, comparisons)])


def conditions(comparisons: Sequence[Comparison]) -> dict[str, object]:
    late = [delay for each in comparisons for delay in fault_delays(each.pair)]
    lucky = [each.counts["requests"] for each in comparisons if has_chance(each.pair)]
    widest = max((count.allowed / count.sim for count in lucky), default=0)
    return {
        "worst_fault_delay_ms": round(1000 * max(late, default=0)),
        "widest_gap_allowed_in_requests_percent": round(100 * widest),
    }


def _row(comparison: Comparison) -> tables.Row:
    scenario, sim, live, _ = comparison.pair
    pairs: dict[str, tuple[object, ...]] = {
        "verdict": (sim.verdict, live.verdict),
        **{column: comparison.counts[name][:2] for name, column in _COUNTS.items()},
        "notice_p50_s": (notice(sim), notice(live)),
    }
    agreement = BY_CHANCE if comparison.notice_by_chance else "agrees"
    if comparison.disagreements:
        agreement = f"DIFFERS: {', '.join(comparison.disagreements)}"
    row: tables.Row = {
        "scenario": scenario.name,
        "devices": scenario.devices.count,
        "duration_s": scenario.duration,
        "strategy": sim.start.strategy,
        "agreement": agreement,
    }
    for column, (in_sim, in_live) in pairs.items():
        row |= {f"sim_{column}": in_sim, f"live_{column}": in_live}
    return row
