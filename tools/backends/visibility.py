"""Jobs that outlast SQS's visibility timeout, with and without extending it."""

from collections.abc import Iterator
from pathlib import Path

from chaoslab.scenario.load import load
from chaoslab.store.run_folder import RunFolder
from tools.findings.runs import chaoslab
from tools.results import tables

SCENARIO, SEEDS = "visibility-timeout", (1, 2, 3)


def rows(scratch: Path) -> Iterator[tables.Row]:
    scenario, out = load(SCENARIO), scratch / SCENARIO
    for seed in SEEDS:
        chaoslab("run", SCENARIO, "--engine=live", f"--seed={seed}", "--no-report", "--out", out)
        for run in RunFolder.open(out).assess():
            counts = ("operations", "shown", "failed_jobs", "duplicate_jobs", "steps_repeated")
            yield {
                "strategy": run.start.strategy,
                "seed": seed,
                "job_s": scenario.job.duration.high,
                "visibility_timeout_s": scenario.server.worker_timeout,
                **{name: run.metrics[name] for name in counts},
            }
