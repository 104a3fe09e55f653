"""Which runs can fairly be compared. It needs only what is known before a run begins."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.events import RunStarted

RemarkKind = Literal[
    "not in baseline",
    "only in baseline",
    "engine",
    "was on target",
    "is on target",
    "backend",
    "capacity",
    "seeds",
    "was inconclusive",
    "is inconclusive",
    "unmatched devices",
    "settings",
    "descriptions",
    "too small",
]


class Remark(NamedTuple):
    """Why runs were left out of a comparison, or what else its reader should know."""

    kind: RemarkKind
    values: Sequence[str | int] = ()  # of two sides, the baseline's is first


class Match(NamedTuple):
    """The baseline's runs with which one strategy in one scenario can be compared."""

    remarks: list[Remark]
    earlier: Sequence[Run] = ()
    seeds: frozenset[int] = frozenset()  # those of the new runs that they can be compared with


def match_runs(starts: Sequence[RunStarted], baseline: Sequence[Run]) -> Match:
    """`starts` are those of one strategy in one scenario, one for each seed."""
    new = starts[0]
    named = [run for run in baseline if cell_of(run.start) == cell_of(new)]
    if not named:
        return Match([Remark("not in baseline")])
    old = named[0].start
    if old.engine != new.engine:
        return Match([Remark("engine", (old.engine, new.engine))])
    if old.on_target != new.on_target:
        return Match([Remark("was on target" if old.on_target else "is on target")])
    if old.backend != new.backend:
        return Match([Remark("backend", (old.backend, new.backend))])
    if len(old.devices) != len(new.devices) and (old.capacity or new.capacity):
        return Match([Remark("capacity", (len(old.devices), len(new.devices)))])
    earlier = [run for run in named if not run.in_doubt]
    remarks = inconclusive_remark("was inconclusive", named)
    seeds = {start.seed for start in starts}
    if earlier and (old.draws_shared_fault or new.draws_shared_fault):
        # All of a run's devices get the one draw, so their number says nothing of its noise.
        theirs = {run.start.seed for run in earlier}
        if seeds != theirs:
            remarks.append(Remark("seeds", sorted(theirs)))
        seeds &= theirs
        earlier = [run for run in earlier if run.start.seed in seeds]
    return Match(remarks, earlier, frozenset(seeds))


def setup_remark(old: RunStarted, new: RunStarted) -> list[Remark]:
    """Names the keys that differ. A changed scenario is compared, but the reader should know."""
    if old.settings is not None and new.settings is not None:
        changed = _differing(old.settings, new.settings)
    else:
        changed = _differing(_descriptions(old), _descriptions(new))
        if changed and (old.settings or new.settings):  # so two releases wrote them
            return [Remark("descriptions", changed)]
    return [Remark("settings", changed)] if changed else []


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


def inconclusive_remark(kind: RemarkKind, runs: Sequence[Run]) -> list[Remark]:
    seeds = sorted({run.start.seed for run in runs if run.in_doubt})
    return [Remark(kind, seeds)] if seeds else []
