"""Prepares `chaoslab run --target`: refusals and the preflight job, before any device taps."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from chaoslab.config.times import write_time
from chaoslab.engines.live.toxiproxy import program as toxiproxy_program
from chaoslab.errors import UsageError
from chaoslab.plan.plan import make_plan
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.interrupts import run_interruptibly
from chaoslab.store.baseline import read_baseline
from chaoslab.systems.target.preflight import run_preflight
from chaoslab.systems.target.session import TargetError, new_salt
from chaoslab.target_file.load import load_target, require_permission
from chaoslab.target_file.model import TABLES, Target
from chaoslab_clients.transports import TRANSPORTS
from chaoslab_reports.checker.causes import UNOBSERVED


def prepare_target(
    path: str, specs: Sequence[RunSpec], baseline: Path | None, *, allow_remote: bool
) -> list[RunSpec]:
    """Checks that the runs can go against the target, tries a job there, and points them at it."""
    target = load_target(path)
    for spec in specs:
        _require_possible(spec, target)
    # The target's jobs may be quicker than the scenario's, and leave room for more taps.
    plans = (make_plan(spec.lasting(0).scenario, spec.seed) for spec in specs)
    apps_leave = any(spec.apps_leave for spec in specs)
    jobs = 1 + apps_leave + sum(len(device.operations) for plan in plans for device in plan.devices)
    would = (
        f"make about {jobs:,} real jobs there, up to as many again if some fail, and one more for "
        "each duplicate"
    )
    require_permission(target, allow_remote=allow_remote, would=would)
    # The preflight makes a real job, so whatever can be refused is refused first.
    if baseline:
        read_baseline(baseline, [replace(spec, target=target) for spec in specs])
    toxiproxy_program.require()
    transports = {used.name for spec in specs for used in spec.strategy.transports}
    limit = write_time(target.job_timeout)
    which = "a job, and then one that nobody watches," if apps_leave else "one job"
    print(
        f"Trying {which} without faults first (for up to {limit}{' each' * apps_leave})...",
        file=sys.stderr,
    )
    try:
        preflight = run_interruptibly(
            partial(run_preflight, target, transports, apps_leave=apps_leave)
        )
    except TargetError as error:
        raise UsageError(f"{path}: {error}") from None
    print(f"It {preflight.state} in {preflight.took:.1f} s.", file=sys.stderr)
    for note in (*preflight.notes, *[UNOBSERVED] * (not target.executions)):
        print(f"Note: {note}.", file=sys.stderr)
    return [spec.against(target, preflight, new_salt()) for spec in specs]


def _require_possible(spec: RunSpec, target: Target) -> None:
    scenario = spec.scenario
    if target.submit.stream or target.setup or target.users or "status" not in target.routes:
        raise UsageError(
            f"{target.argument}: `run` cannot yet play [[setup]], [[users]], a submit that "
            "streams, or an API without [status]."
        )
    for kind in (fault.kind for fault in scenario.faults if fault.type.hits.needs_own_server):
        raise UsageError(
            f"{scenario.origin}: the `{kind}` fault needs the lab's own server, so it cannot "
            "run against a target. An `outage` is the nearest that can."
        )
    own_server = {
        "`upload` in [job]": scenario.job.upload,
        "`poison_rate` in [job]": scenario.job.poison_rate,
        'run_by = "provider"': scenario.job.run_by == "provider",
        "`steps` in [job]": scenario.job.steps > 1,
        "`workers` in [server]": not scenario.server.backend.embedded,
        "[messages]": scenario.messages.every,
        f"`server_flaws` of {spec.strategy_name!r}": spec.server_flaws,
    }
    for what in (what for what, used in own_server.items() if used):
        raise UsageError(
            f"{scenario.origin}: {what} needs the lab's own server, so it cannot run against a "
            "target."
        )
    usable = [
        each
        for route in target.routes
        for each in TRANSPORTS.values()
        if each.route == route and not each.holds_submit
    ]
    for transport in (each for each in spec.strategy.transports if each not in usable):
        lack = (
            "cannot have one" if transport.holds_submit else f"has no [{TABLES[transport.route]}]"
        )
        raise UsageError(
            f"{scenario.origin}: the strategy {spec.strategy_name!r} needs a {transport.name} "
            f"route, and {target.argument} {lack}. Choose among what it has: "
            + " ".join(f"--strategy {each.strategy}" for each in usable if each.strategy)
        )
