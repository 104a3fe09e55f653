"""results.json: each run's verdict and metrics."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict

from chaoslab_reports.analysis.baseline.comparison import Comparison
from chaoslab_reports.analysis.overall import overall
from chaoslab_reports.analysis.tally import Tally
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.run import Run
from chaoslab_reports.stats.confidence import interval

FORMAT = 1


def results_json(
    runs: Sequence[Run], comparison: Comparison | None = None, unfinished: int = 0
) -> bytes:
    entries = [
        {
            "scenario": run.start.scenario,
            "strategy": run.start.strategy,
            "engine": run.start.engine,
            "seed": run.start.seed,
            "devices": len(run.start.devices),
            "simulated_s": round(run.simulated_s, 3),
            "wall_s": round(run.wall_s, 3),
            "verdict": run.verdict,
            "reasons": run.reasons,
            "limitations": run.limitations,
            "metrics": {name: _stored(name, value) for name, value in run.metrics.items()},
            "faults": [asdict(effect) for effect in run.fault_effects],
            "over_exposed": _over_exposed(run),
        }
        for run in runs
    ]
    found = overall(runs, comparison, unfinished)
    document: dict[str, object] = {
        "verdict": found.verdict,
        "exit_status": found.exit_status,
        "reason": found.reason,
        "limitations": found.limitations,
        "format": FORMAT,
        "runs": entries,
    }
    if comparison:
        document["baseline"] = asdict(comparison)
    return f"{json.dumps(document, indent=2)}\n".encode()


def _over_exposed(run: Run) -> dict[str, object] | None:
    tally = Tally(run.operations).exposed
    if tally is None or not tally.size:
        return None
    counts = {"shown": tally.outcomes["shown"], "went_wrong": tally.harmed, **tally.harms}
    return {
        name: {
            "count": count,
            "rate": round(count / tally.size, 6),
            "low": round(interval(count, tally.size)[0], 6),
            # Undecided operations could still fall either way.
            "high": round(interval(min(count + tally.undecided, tally.size), tally.size)[1], 6),
        }
        for name, count in counts.items()
    }


def _stored(metric: str, value: float | None) -> float | None:
    if value is None or math.isinf(value):
        return None
    unit = METRICS[metric].unit.kind
    return int(value) if unit == "count" else round(value, 6 if unit == "share" else 3)
