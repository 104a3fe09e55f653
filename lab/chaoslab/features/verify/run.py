"""Times a job, probes the target, plays the scenarios, and reports on it all."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import trio

from chaoslab.config.times import write_time
from chaoslab.engines.live.cluster.layout import Layout
from chaoslab.engines.sim.twice import run_all_and_compare
from chaoslab.errors import UsageError
from chaoslab.features.check.client import MOST_JOBS
from chaoslab.features.check.results import CheckResult
from chaoslab.features.check.runner import run_probes, usual_jobs
from chaoslab.features.run.play import play_and_report, play_live, require_live
from chaoslab.features.run.prepare_target import about, job_time
from chaoslab.features.verify import scenarios
from chaoslab.features.verify.folder import (
    report_on_verification,
    stored_verification,
)
from chaoslab.features.verify.hunt import hunt_into
from chaoslab.plan.spec import RunSpec
from chaoslab.plan.timing import time_needed
from chaoslab.store.out_folder import claim
from chaoslab.store.run_folder import INDEX, PUBLISHED, VERIFICATION, RunFolder
from chaoslab.systems.target.against import run_against
from chaoslab.systems.target.deployment import started
from chaoslab.systems.target.preflight import run_preflight
from chaoslab.systems.target.session import Session, TargetError, new_salt
from chaoslab.target_file.load import require_permission
from chaoslab.target_file.model import Preflight, Target
from chaoslab.target_file.scenarios import SCENARIOS
from chaoslab_reports.analysis.verification import ProbeRecord, ScenarioRecord, Verification
from chaoslab_reports.checker.causes import UNOBSERVED
from chaoslab_reports.history.index import HistoryIndex
from chaoslab_reports.wording import counted

_TIMED_JOBS = 3  # one is followed, one is left unwatched, and one only times its submit
_PROBES_S = 5.0  # besides their jobs


def verify_target(target: Target, out: Path | None, *, allow_remote: bool, draw: bool) -> int:
    """Verifies the target into `out`, and gives the exit status."""
    toxiproxy = None if target.app else _prepare_live(target, allow_remote=allow_remote)
    with started(target):
        preflight = _time_a_job(target)
        with claim(out) as claimed:
            claimed.require_writable((INDEX, VERIFICATION, *PUBLISHED))
            check = _probe(target, preflight)
            submit_s = run_against(target, partial(time_a_submit, target))
            verification, specs = plan_scenarios(target, preflight, check, submit_s)
            folder = RunFolder.create(claimed, specs)
            folder.write(VERIFICATION, verification.encode())
            report = partial(_report, folder, draw=draw)
            if not specs:
                return report()
            play = partial(_play_on_live, toxiproxy, specs)
            if target.app:
                play = partial(_play_on_sim, target, verification, specs)
            return play_and_report(folder, specs, play, report)


def _prepare_live(target: Target, *, allow_remote: bool) -> Path | None:
    """Refuses what may not or cannot run on sockets, says what it costs, and gives Toxiproxy."""
    jobs = _TIMED_JOBS + usual_jobs(target) + scenarios.jobs_made(target)
    making = f"about {jobs} real jobs, or up to {2 * jobs + MOST_JOBS} if much goes wrong"
    require_permission(target, allow_remote=allow_remote, would=f"make {making}")
    toxiproxy = require_live(Layout())
    lengths, besides = (9, "25 s") if target.start else (7, "15 s")
    lengths += 2 * bool(target.executions)  # one more job before each count
    _say(f"This makes {making}. It takes about {lengths} times as long as a job, and {besides}.")
    return toxiproxy


def plan_scenarios(
    target: Target, preflight: Preflight | TargetError, check: CheckResult, submit_s: float
) -> tuple[Verification, list[RunSpec]]:
    """All that the report needs besides the runs, and the runs to play."""
    probes = tuple(
        ProbeRecord(
            id=probe.id,
            verdict=probe.result.verdict,
            summary=probe.result.summary,
            exchange=tuple(probe.result.exchange),
            fix=probe.result.fix,
            tried=probe.result.tried,
            applies=probe.described,
            accepted=probe.accepted,
        )
        for probe in check.probes
    )
    planned, transport = scenarios.planned_runs(target), scenarios.best_transport(target, check)
    verification = Verification(
        target=target.argument,
        job_s=round(preflight.took, 3) if isinstance(preflight, Preflight) else None,
        problem=preflight.sentence if isinstance(preflight, TargetError) else "",
        accept=target.accept,
        probes=probes,
        scenarios=tuple(ScenarioRecord(name, SCENARIOS[name], planned[name]) for name in planned),
        left_out=dict(scenarios.left_out(target, transport)),
        limitations=(UNOBSERVED,) * target.hides_repeated_work,
        exceptions=tuple(check.exceptions),
    )
    if isinstance(preflight, TargetError):
        return verification, []
    keys_hold = any((probe.id, probe.verdict) == ("key-replay", "pass") for probe in probes)
    known = scenarios.Known(preflight.took, submit_s, keys_hold)
    return verification, scenarios.make_specs(target, preflight, transport, known)


async def time_a_submit(target: Target) -> float:
    """How long a submit takes to be answered, or 0 if this one is not."""
    with closing(Session(target)) as session, suppress(TargetError):
        await session.set_up()
        began = trio.current_time()
        await session.submit("timed")
        return trio.current_time() - began
    return 0.0


def _report(folder: RunFolder, *, draw: bool) -> int:
    verification = stored_verification(folder.path)  # a hunt has added to it, if it ended
    return report_on_verification(folder, verification, draw=draw)


def _say(news: str) -> None:
    print(news, file=sys.stderr, flush=True)


def _time_a_job(target: Target) -> Preflight | TargetError:
    """How a job goes without faults, or else what went wrong, which a probe may explain."""
    how = (
        f"of {target.app.entry}" if target.app else f"(for up to {write_time(target.job_timeout)})"
    )
    _say(f"Timing a job {how}...")
    best = scenarios.transports_of(target)[0].name
    try:
        return run_against(target, partial(run_preflight, target, [best], apps_leave=True))
    except TargetError as error:
        _say(f"That went wrong: {error.sentence}")
        return error


def _probe(target: Target, preflight: Preflight | TargetError) -> CheckResult:
    """Runs the probes. Raises UsageError if they fault nothing, and yet no job can be followed."""
    if isinstance(preflight, Preflight) and target.app:
        _say(f"It {preflight.state} in {job_time(target, preflight)}.")
    elif isinstance(preflight, Preflight):
        took = preflight.took
        best = scenarios.transports_of(target)[0]
        specs = scenarios.make_specs(target, preflight, best, scenarios.Known(took, 0.0, True))
        likely = (2 + bool(target.executions)) * took + _PROBES_S + time_needed(specs)[0]
        queued = likely + (usual_jobs(target) + scenarios.jobs_made(target) - 3) * took
        _say(
            f"It {preflight.state} in {took:.1f} s. The rest should take {about(likely)}, or "
            f"{about(queued)} if jobs run one at a time. One that hangs adds `job_timeout`."
        )
    _say("Probing...")
    try:
        check = run_against(target, partial(run_probes, target))
    except TargetError as error:
        raise UsageError(f"{target.argument}: {error}") from None
    if isinstance(preflight, TargetError) and not any(
        probe.result.verdict == "fail" for probe in check.probes
    ):
        raise UsageError(f"{target.argument}: {preflight}")
    return check


def _play_on_sim(
    target: Target,
    verification: Verification,
    specs: Sequence[RunSpec],
    folder: RunFolder,
    show: Callable[[float], None],
) -> None:
    run_all_and_compare(specs, folder.keep, show)
    _say("Hunting...")
    folder.write(VERIFICATION, hunt_into(folder, target, verification).encode())


def _play_on_live(
    toxiproxy: Path | None,
    specs: Sequence[RunSpec],
    folder: RunFolder,
    show: Callable[[float], None],
) -> None:
    """Plays every run, and once more those that the lab's own lag left undecided."""
    play_live(dict(enumerate(specs)), toxiproxy, Layout(), folder, show)
    spoilt = {
        index: replace(specs[index], salt=new_salt())
        for index, run in enumerate(folder.assess())
        if run.verdict == "inconclusive" and HistoryIndex(folder.history_of(run)).lags
    }
    if spoilt:
        _say(f"This machine fell behind, so {counted(len(spoilt), 'run')} will be played again...")
        play_live(spoilt, toxiproxy, Layout(), folder, lambda share: None)
