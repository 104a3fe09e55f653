"""Plays runs of a user's own code a second time, to notice when one seed gives two histories."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import zip_longest

import msgspec

from chaoslab.engines.sim.engine import simulate
from chaoslab.engines.sim.pool import estimate_cost, run_all
from chaoslab.guests.process import apart
from chaoslab.plan.spec import RunSpec
from chaoslab_reports.checker.run import assess
from chaoslab_reports.checker.verdicts import Verdict
from chaoslab_reports.history import events as h
from chaoslab_reports.history.stored import decode, encode

Keep = Callable[[int, bytes, float], None]

_WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "none", "pass")
_LONGEST_VALUE = 120


def run_all_and_compare(
    specs: Sequence[RunSpec], keep: Keep, show_progress: Callable[[float], None]
) -> None:
    """As `run_all`, but a sample of the runs of a user's code is played twice.

    If any of those differs, no verdict can be trusted alone, and so the rest are played twice too.
    A run that differs is kept again, as the worse of its two plays, with a `Diverged`.
    """
    own = [index for index, spec in enumerate(specs) if spec.runs_users_code]
    plays: dict[int, list[tuple[bytes, float]]] = {index: [] for index in own}
    differing = []

    def play(firsts: Sequence[int], seconds: Sequence[int], show: Callable[[float], None]) -> None:
        order = [*firsts, *seconds]

        def take(place: int, history: bytes, wall_s: float) -> None:
            index, is_first = order[place], place < len(firsts)
            if is_first:
                keep(index, history, wall_s)
            if index not in plays:
                return
            plays[index].insert(0 if is_first else 1, (history, wall_s))
            if len(plays[index]) == 2:
                (first, wall_s), (second, _) = plays.pop(index)
                if first != second and (worse := _worse_of(decode(first), decode(second))):
                    differing.append(index)
                    keep(index, encode(worse), wall_s)

        run_all([specs[index] for index in order], take, show, range(len(firsts), len(order)))

    play(range(len(specs)), sample_of(specs, own), show_progress)
    if differing and plays:
        play([], list(plays), lambda share: None)


def play_again(spec: RunSpec, events: Sequence[h.Event]) -> h.Diverged | None:
    """Plays a run in guest processes that share nothing with the first's, and compares the two."""
    with apart():
        return _divergence(events, simulate(spec))


def sample_of(specs: Sequence[RunSpec], among: Collection[int]) -> list[int]:
    """Cheap runs that between them have every client, transport and kind of fault.

    Those decide which of the user's code is reached. Seeds and sweeps only reach it again.
    """
    unmet = {index: _code_paths(specs[index]) for index in among}
    costs = {index: estimate_cost(specs[index]) for index in among}
    chosen = []
    while unmet:
        chosen.append(best := min(unmet, key=lambda index: costs[index] / len(unmet[index])))
        met = unmet[best]
        unmet = {index: paths - met for index, paths in unmet.items() if paths - met}
    return chosen


def _code_paths(spec: RunSpec) -> set[object]:
    return {spec.client, *spec.transports, *(fault.kind for fault in spec.scenario.faults)}


def _worse_of(first: list[h.Event], second: list[h.Event]) -> list[h.Event] | None:
    """If they differ, the history with the worse verdict, which then says so."""
    if _first_difference(first, second) is None:
        return None
    worse, other = sorted((first, second), key=lambda e: _WORST_FIRST.index(assess(e).verdict))
    return [*worse[:-1], *filter(None, [_divergence(worse, other)]), worse[-1]]


def _divergence(events: Sequence[h.Event], others: Sequence[h.Event]) -> h.Diverged | None:
    if (pair := _first_difference(events, others)) is None:
        return None
    here, there = pair
    at = min(here.at, there.at)
    return h.Diverged(at, _in_brief(here, there), _in_brief(there, here), assess(others).verdict)


def _first_difference(
    events: Sequence[h.Event], others: Sequence[h.Event]
) -> tuple[h.Event, h.Event] | None:
    """Where they part. Each ends in a `RunEnded`, so neither is the start of the other."""
    pairs = zip_longest(_comparable(events), _comparable(others))
    return next((pair for pair in pairs if pair[0] != pair[1]), None)


def _comparable(events: Sequence[h.Event]) -> Iterable[h.Event]:
    """Leaves out the first event, which only sums up, and log lines, which may hold anything."""
    return (event for event in events[1:] if not isinstance(event, h.Logged))


def _in_brief(event: h.Event, other: h.Event) -> str:
    """An event by its name, its subject, and the fields in which it is unlike the other."""
    fields = msgspec.structs.asdict(event)
    told = [
        f"{name}={value!r:.{_LONGEST_VALUE}}"
        for name, value in fields.items()
        if name in ("operation", "device") or value != getattr(other, name, None)
        if name != "at" and value not in (None, ())
    ]
    return " ".join([f"{type(event).__name__} at {event.at:.6f} s", *told])
