"""results.json: each run's verdict and metrics."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict

from chaoslab_reports.baseline.comparison import Comparison
from chaoslab_reports.expectations import METRIC_UNITS
from chaoslab_reports.run import Run

FORMAT = 1


def results_json(runs: Sequence[Run], comparison: Comparison | None = None) -> bytes:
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
            "metrics": {name: _stored(name, value) for name, value in run.metrics.items()},
        }
        for run in runs
    ]
    document = {"format": FORMAT, "runs": entries}
    if comparison:
        document["baseline"] = asdict(comparison)
    return f"{json.dumps(document, indent=2)}\n".encode()


def _stored(metric: str, value: float | None) -> float | None:
    if value is None or math.isinf(value):
        return None
    unit = METRIC_UNITS[metric]
    return int(value) if unit == "count" else round(value, 6 if unit == "share" else 3)
