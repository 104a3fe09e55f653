"""Which runs can fairly be compared. It needs only what is known before a run begins."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.events import RunStarted
from chaoslab_reports.wording import listed


@dataclass(frozen=True)
class Partners:
    """Of one strategy in one scenario."""

    earlier: list[Run] = field(default_factory=list)
    seeds: frozenset[int] = frozenset()  # those of the new runs that they can be compared with
    remarks: list[str] = field(default_factory=list)  # what was left out, and why


def find_partners(starts: Sequence[RunStarted], baseline: Sequence[Run]) -> Partners:
    new = starts[0]
    named = [run for run in baseline if cell_of(run.start) == cell_of(new)]
    if not named:
        return Partners(remarks=["the baseline has no finished run of it"])
    old = named[0].start
    if old.engine != new.engine:
        return Partners(remarks=[f"the baseline ran it on {old.engine}, not on {new.engine}"])
    if old.on_target != new.on_target:
        server = "a target" if old.on_target else "the reference server"
        return Partners(remarks=[f"only the baseline ran it against {server}"])
    if old.backend != new.backend:
        return Partners(remarks=[f"the baseline ran its jobs on {old.backend}, not {new.backend}"])
    if len(old.devices) != len(new.devices) and (old.capacity or new.capacity):
        counts = f"{len(old.devices):,} devices, not {len(new.devices):,}"
        return Partners(remarks=[f"devices share the gateway's capacity, and it had {counts}"])
    earlier = [run for run in named if not run.in_doubt]
    remarks = inconclusive_remark("the baseline", named)
    seeds = {start.seed for start in starts}
    if earlier and (old.draws_shared_fault or new.draws_shared_fault):
        # All of a run's devices get the one draw, so their number says nothing of its noise.
        theirs = {run.start.seed for run in earlier}
        if seeds != theirs:
            remarks.append(
                "the seed times its outage or restart, so only the same seeds compare, and the "
                f"baseline has {_seeds(theirs)}"
            )
        seeds &= theirs
        earlier = [run for run in earlier if run.start.seed in seeds]
    return Partners(earlier, frozenset(seeds), remarks)


def cell_of(start: RunStarted) -> tuple[str, str]:
    return start.scenario, start.strategy


def inconclusive_remark(whose: str, runs: Sequence[Run]) -> list[str]:
    seeds = {run.start.seed for run in runs if run.in_doubt}
    return [f"left out as inconclusive: {_seeds(seeds)} of {whose}"] if seeds else []


def _seeds(seeds: set[int]) -> str:
    return f"seed{'s' if len(seeds) > 1 else ''} {listed(map(str, sorted(seeds)))}"
