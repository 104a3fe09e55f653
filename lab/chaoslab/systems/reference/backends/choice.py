"""Puts runs on the back end that was asked for, or says why they cannot go there."""

from collections.abc import Sequence
from dataclasses import replace

from chaoslab.errors import UsageError
from chaoslab.plan.spec import RunSpec
from chaoslab.systems.reference.backends.needs import NEEDS, require
from chaoslab_server.backends.process import DEFAULT_CONCURRENCY, MAX_CONCURRENCY
from chaoslab_server.jobs.model import Backend

# Each has a Redis or a Temporal and a worker of its own, and live runs all go at once.
MAX_RUNS = 12


def moved_to(backend: Backend, spec: RunSpec) -> RunSpec:
    scenario = spec.scenario
    if scenario.point and any(swept.key == "server.workers" for swept in scenario.point.keys):
        raise UsageError(
            f"{scenario.argument} sweeps the back ends itself. In place of --backend, "
            f"use --point server.workers={backend}."
        )
    moved = replace(scenario, server=replace(scenario.server, workers=backend))
    return replace(spec, scenario=moved, moved=backend != scenario.server.workers)


def require_backends(specs: Sequence[RunSpec]) -> None:
    outside = [spec for spec in specs if spec.scenario.server.workers != "pool"]
    for spec in outside:
        _require_possible(spec)
    if len(outside) > MAX_RUNS:
        raise UsageError(
            f"{len(outside)} runs would each start a Redis or a Temporal at once, and the most is "
            f"{MAX_RUNS}. Run fewer at a time, with --strategy, --point or --seed."
        )
    for backend in dict.fromkeys(spec.scenario.server.workers for spec in outside):
        require(backend, private=True)


def _require_possible(spec: RunSpec) -> None:
    scenario, backend = spec.scenario, spec.scenario.server.workers
    if spec.engine == "sim":
        needs = NEEDS[backend]
        raise UsageError(
            f"{scenario.argument}: {backend} is a real program on the wall clock, so it cannot "
            f"run on sim. Add --engine live. That needs `{needs.program}` ({needs.install}) and "
            f"`pip install 'chaoslab[{backend}]'`."
        )
    if scenario.job.run_by == "provider":
        raise UsageError(
            f"{scenario.argument}: a provider does these jobs, so {backend} would get none."
        )
    concurrency = scenario.server.concurrency
    if concurrency and concurrency > MAX_CONCURRENCY:
        raise UsageError(
            f"{scenario.argument}: `concurrency` in [server] is {concurrency:,}, and a {backend} "
            f"worker takes at most {MAX_CONCURRENCY:,}."
        )
    operations = scenario.devices.count * scenario.devices.operations
    if not concurrency and operations > DEFAULT_CONCURRENCY:
        raise UsageError(
            f"{scenario.argument}: {operations:,} operations could queue behind the "
            f"{DEFAULT_CONCURRENCY} places of a {backend} worker, which the file does not ask for. "
            "Set `concurrency` in [server], or use fewer --devices."
        )
