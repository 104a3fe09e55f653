"""Which runs can fairly be compared. It needs only what is known before a run begins."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.events import RunStarted
from chaoslab_reports.wording import listed


@dataclass(frozen=True)
class Match:
    """The baseline's runs with which one strategy in one scenario can be compared."""

    earlier: list[Run] = field(default_factory=list)
    seeds: frozenset[int] = frozenset()  # those of the new runs that they can be compared with
    remarks: list[str] = field(default_factory=list)  # what was left out, and why


def match_runs(starts: Sequence[RunStarted], baseline: Sequence[Run]) -> Match:
    """`starts` are those of one strategy in one scenario, one for each seed."""
    new = starts[0]
    named = [run for run in baseline if cell_of(run.start) == cell_of(new)]
    if not named:
        return Match(remarks=["the baseline has no finished run of it"])
    old = named[0].start
    if old.engine != new.engine:
        return Match(remarks=[f"the baseline ran it on {old.engine}, not on {new.engine}"])
    if old.on_target != new.on_target:
        server = "a target" if old.on_target else "the reference server"
        return Match(remarks=[f"only the baseline ran it against {server}"])
    if old.backend != new.backend:
        return Match(remarks=[f"the baseline ran its jobs on {old.backend}, not {new.backend}"])
    if len(old.devices) != len(new.devices) and (old.capacity or new.capacity):
        counts = f"{len(old.devices):,} devices, not {len(new.devices):,}"
        return Match(remarks=[f"devices share the gateway's capacity, and it had {counts}"])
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
    return Match(earlier, frozenset(seeds), remarks)


def setup_remark(old: RunStarted, new: RunStarted) -> list[str]:
    """Names the keys that differ. A changed scenario is compared, but the reader should know."""
    if old.settings is not None and new.settings is not None:
        changed = _differing(old.settings, new.settings)
    else:
        changed = _differing(_descriptions(old), _descriptions(new))
        if changed and (old.settings or new.settings):
            return [
                "perhaps set up differently: the baseline is from before settings were stored, "
                f"its scenario was not kept, and it describes {listed(changed)} in other words"
            ]
    return [f"set up differently from the baseline: {listed(changed)}"] if changed else []


def _descriptions(start: RunStarted) -> dict[str, object]:
    """All that a history without settings has. Rewording changes these, so they prove little."""
    return {
        **{label.lower(): text for label, text in start.assumptions},
        "duration": start.duration,
        "faults": start.faults,
        "steps": start.steps,
        "strategy": start.strategy_description,
    }


def _differing(old: dict[str, object], new: dict[str, object]) -> list[str]:
    return [key for key in old | new if (key in old, old.get(key)) != (key in new, new.get(key))]


def cell_of(start: RunStarted) -> tuple[str, str]:
    return start.scenario, start.strategy


def inconclusive_remark(whose: str, runs: Sequence[Run]) -> list[str]:
    seeds = {run.start.seed for run in runs if run.in_doubt}
    return [f"left out as inconclusive: {_seeds(seeds)} of {whose}"] if seeds else []


def _seeds(seeds: set[int]) -> str:
    return f"seed{'s' if len(seeds) > 1 else ''} {listed(map(str, sorted(seeds)))}"
