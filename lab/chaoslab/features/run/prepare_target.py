"""Prepares `chaoslab run --target`: refusals and the preflight job, before any device taps."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from chaoslab.config.times import write_time
from chaoslab.engines.live.toxiproxy import program as toxiproxy_program
from chaoslab.errors import UsageError
from chaoslab.plan.plan import make_plan
from chaoslab.plan.possible import require_possible
from chaoslab.plan.spec import RunSpec
from chaoslab.plan.timing import idle_faults, time_needed, turns, unended_operations
from chaoslab.scenario.describe import describe_fault
from chaoslab.store.baseline import read_baseline
from chaoslab.systems.target.against import against_app, preflight_for
from chaoslab.systems.target.deployment import started
from chaoslab.systems.target.session import TargetError, new_salt
from chaoslab.target_file.load import require_permission
from chaoslab.target_file.model import Preflight, Target
from chaoslab_reports.checker.causes import UNOBSERVED
from chaoslab_reports.wording import listed


@contextmanager
def prepare_target(
    target: Target,
    specs: Sequence[RunSpec],
    baseline: Path | None,
    *,
    allow_remote: bool,
    workers: int,
) -> Iterator[list[RunSpec]]:
    """Checks that the runs can go against the target, tries a job there, and points them at it.

    A server that the lab starts is up until the end of the block.
    """
    for spec in specs:
        require_possible(spec, target)
    if not target.app:
        _require_consent(target, specs, allow_remote=allow_remote, workers=workers)
    # The preflight may make a real job, so whatever can be refused is refused first.
    if baseline:
        read_baseline(baseline, [replace(spec, target=target) for spec in specs])
    if not target.app:
        toxiproxy_program.require()
    with started(target):
        specs = _try_a_job(target, specs)
        for line in forecast(specs):
            print(line, file=sys.stderr)
        yield specs


def _require_consent(
    target: Target, specs: Sequence[RunSpec], *, allow_remote: bool, workers: int
) -> None:
    """Refuses runs that could not share a server on sockets, or may not load it."""
    if workers and len(turns([replace(spec, target=target) for spec in specs])) > 1:
        raise UsageError(
            "A run with a restart needs the target to itself, and workers play only once. With "
            "--workers, ask for one scenario, --strategy and seed."
        )
    # The target's jobs may be quicker than the scenario's, and leave room for more taps.
    plans = (make_plan(spec.lasting(0).scenario, spec.seed) for spec in specs)
    apps_leave = any(spec.apps_leave for spec in specs)
    taps = sum(len(device.operations) for plan in plans for device in plan.devices)
    jobs = 1 + apps_leave + workers + taps + len(specs) * bool(target.executions)
    would = (
        f"make about {jobs:,} real jobs there, up to as many again if some fail, and one more for "
        "each duplicate"
    )
    require_permission(target, allow_remote=allow_remote, would=would)


def forecast(specs: Sequence[RunSpec]) -> list[str]:
    """What the runs will be unable to show with a job of this length, and how long they take."""
    lines = []
    took = f"a job that takes {specs[0].scenario.job.duration.high:.1f} s"
    for name, same in groupby(specs, lambda spec: spec.scenario.name):
        runs = list(same)
        idle = [idle_faults(spec) for spec in runs]
        for fault in (each for each in runs[0].scenario.faults if any(each in own for own in idle)):
            who = dict.fromkeys(
                s.strategy_name for s, own in zip(runs, idle, strict=True) if fault in own
            )
            lines.append(
                f"Warning: in {name}, the fault '{describe_fault(fault)}' cannot meet {took}, so "
                f"expect no verdict for {listed(who)}. Move the fault, or use `chaoslab verify`, "
                "which times its faults from the job."
            )
        if any(map(unended_operations, runs)):
            lines.append(
                f"Warning: {name} ends after {write_time(runs[0].scenario.duration)}, too soon for "
                f"{took}, so expect no verdict. Raise its `duration`, or use `chaoslab verify`."
            )
    if specs[0].engine == "sim":
        return lines
    likely, longest = map(about, time_needed(specs))
    early = f" It stops once every result is in, or else after {longest}." * (likely != longest)
    return [*lines, f"This should take {likely}.{early}"]


def about(seconds: float) -> str:
    """A rough time, such as "about 45 s"."""
    step = 5 if seconds < 120 else 60
    return f"about {write_time(step * max(1, round(seconds / step)))}"


def _try_a_job(target: Target, specs: Sequence[RunSpec]) -> list[RunSpec]:
    """Gives the runs against the target, as that job shows it."""
    try:
        if target.app:
            print(f"Trying a job of {target.app.entry} without faults first...", file=sys.stderr)
            aimed = [against_app(spec, target) for spec in specs]
        else:
            apps_leave, limit = any(s.apps_leave for s in specs), write_time(target.job_timeout)
            which = "a job, and then one that nobody watches," if apps_leave else "one job"
            print(
                f"Trying {which} without faults first (for up to {limit}{' each' * apps_leave})...",
                file=sys.stderr,
            )
            shared = preflight_for(target, specs)
            aimed = [spec.against(target, shared, new_salt()) for spec in specs]
    except TargetError as error:
        raise UsageError(f"{target.argument}: {error}") from None
    found = [spec.preflight for spec in aimed if spec.preflight]
    print(f"It {found[0].state} in {job_time(target, found[0])}.", file=sys.stderr)
    notes = dict.fromkeys(note for preflight in found for note in preflight.notes)
    for note in (*notes, *[UNOBSERVED] * target.hides_repeated_work):
        print(f"Note: {note}.", file=sys.stderr)
    return aimed


def job_time(target: Target, preflight: Preflight) -> str:
    return f"{preflight.took:.1f} s" + " of virtual time" * bool(target.app)
