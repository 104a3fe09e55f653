"""The findings of `verify` in words: its verdict, and what each probe and scenario came to."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from chaoslab_reports.analysis.timeline import OperationTimeline, timeline_of
from chaoslab_reports.analysis.verification import (
    HUNT,
    HistoryOf,
    ProbeRecord,
    ScenarioResult,
    Trial,
    Verified,
)
from chaoslab_reports.checker.causes import causes
from chaoslab_reports.checker.metrics import HARMS
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.index import HistoryIndex
from chaoslab_reports.render.document import Banner
from chaoslab_reports.render.sentences.timeline import why
from chaoslab_reports.wording import capital, counted, listed

_FIND_AGAIN = (
    "Let an app that comes back learn the end: keep it on a status route, and send it to a "
    "subscriber who resumes or comes late."
)
_KEEP_JOBS = (
    "Store a job and its key in a database before you answer, and at start-up resume every job "
    "that was running. If you mean to fail those instead, accept `restart`."
)
_KEEP_A_DAY = (
    "Keep each key, and each job's end, for at least 24 hours. If your apps never come back so "
    "late, accept `day-away`."
)
_RACES = {
    "duplicated": "If it does so already, look for a race: let a unique index decide which of two "
    "submits is the first, and not a look beforehand.",
    "missed": "Look for a race at a job's end: subscribe to its events, and then read its state.",
}


@dataclass(frozen=True)
class Finding:
    """One probe or scenario, as every output tells it."""

    id: str
    verdict: str
    accepted: bool
    summary: str
    proof: tuple[str, ...] = ()
    fix: str = ""
    replay: str = ""
    example: OperationTimeline | None = None

    @property
    def evidence(self) -> str:
        return "\n".join([self.summary, *self.proof])

    @property
    def is_open(self) -> bool:
        return self.verdict in ("unknown", "inconclusive")


def banner(found: Verified) -> Banner:
    failed, undecided = listed(found.having("fail"), 12), listed(found.having("inconclusive"))
    said = [f"{failed} failed."] * bool(failed)
    said += [f"{'Cannot' if failed else 'cannot'} tell for {undecided}."] * bool(undecided)
    accepted = listed(found.having("fail", accepted=True))
    if not said:
        probes = counted(sum(not each.accepted for each in found.probes), "probe")
        scenarios = counted(sum(not each.accepted for each in found.scenarios), "scenario")
        said.append(f"no failure in {probes} and {scenarios}.")
    said += [f"Failed, and accepted: {accepted}."] * bool(accepted)
    if unsure := listed(found.having("inconclusive", accepted=True)):
        said.append(f"Not judged, and accepted: {unsure}.")
    if mended := listed(found.accepted_but_passing, 50):
        said.append(f"Now passing, so remove from `accept`: {mended}.")
    return Banner(found.verdict, " ".join(said), found.limitations)


def headline(found: Verified) -> str:
    """The answer in one sentence."""
    harms = listed(HARMS[word].present for word in harms_in(found.runs))
    if found.verdict == "inconclusive":
        return "It is too unclear to say whether this API holds up"
    if found.verdict == "pass" and found.having("fail", accepted=True):
        return "Nothing breaks but what the file accepts"
    if found.verdict == "pass":
        return "Every result reached the screen, and no fault did harm"
    broken = [s.id for s in found.scenarios if s.verdict == "fail" and not s.accepted]
    if harms and broken == [HUNT]:
        return f"With faults at just the wrong moment, {harms}"
    if harms and broken:
        return f"Even with a careful app, {harms}"
    return "This API breaks a promise that apps rely on"


def harms_in(runs: Iterable[Run]) -> Counter[str]:
    """How many operations came to each harm, in the runs that failed."""
    failed = (run for run in runs if run.verdict == "fail")
    return Counter(word for run in failed for each in run.operations for word in each.harms)


def of_probe(probe: ProbeRecord) -> Finding:
    return Finding(
        probe.id, probe.verdict, probe.accepted, probe.summary, probe.exchange, probe.fix
    )


def of_scenario(scenario: ScenarioResult, found: Verified, history_of: HistoryOf) -> Finding:
    told = (scenario.id, scenario.verdict, scenario.accepted)
    size = counted(sum(len(run.operations) for run in scenario.runs), "operation")
    if scenario.id == HUNT and scenario.verdict != "fail":
        return _of_hunt(scenario, found)
    if scenario.verdict == "pass":
        return Finding(*told, f"{scenario.words}. No harm came to {size}.")
    trials = [trial for trial in scenario.trials if trial.verdict == scenario.verdict]
    run = next((trial.run for trial in trials if trial.run), None)
    if scenario.verdict != "fail" or run is None:
        reasons = dict.fromkeys(reason for trial in trials for reason in _doubts(trial, found))
        return Finding(
            *told, f"{scenario.words}.", tuple(reasons), replay=run.replay if run else ""
        )
    harms = listed(
        f"{HARMS[w].present} ({n} of {size})" for w, n in harms_in(scenario.runs).items()
    )
    where = listed(f"HTTP/{trial.http}" for trial in trials)
    summary = f"{scenario.words}. {capital(harms)}, on {where}."
    if scenario.hunt:
        faults = "; ".join(run.start.faults) or "no fault at all"
        summary += f"\nSchedule {scenario.hunt.schedules} did it, and shrank to: {faults}."
        if any(on.get("watchdog") is False for on in run.start.safeguards.values()):
            summary += " Its app trusted the stream, and had no watchdog."
    example = timeline_of(history_of(run), next(each.id for each in run.operations if each.harms))
    found_causes = dict.fromkeys(
        capital(re.sub(r"^in \d+ operations?, ", "", cause)) + "."
        for each in scenario.runs
        for cause in causes(HistoryIndex(history_of(each)), each.operations)
    )
    fixes = list(found_causes)
    if scenario.id == "restart" or (scenario.hunt and "restart" in run.start.fault_traits):
        fixes.append(_KEEP_JOBS)
    elif scenario.id == "day-away":
        fixes = [_KEEP_A_DAY]
    elif scenario.hunt:
        fixes += [_RACES[harm] for harm in harms_in(scenario.runs) if harm in _RACES]
    elif not fixes or "missed" in harms_in(scenario.runs):
        fixes.append(_FIND_AGAIN)
    proof = why(example)
    if prefix := run.start.operation_prefix:
        proof += f" Its `{{operation}}` was {prefix}{example.operation.id}."
    return Finding(*told, summary, (proof,), " ".join(fixes), run.replay, example)


def _of_hunt(scenario: ScenarioResult, found: Verified) -> Finding:
    """A hunt that has no harm to show."""
    told, hunt = (scenario.id, scenario.verdict, scenario.accepted), scenario.hunt
    replay = scenario.runs[0].replay if scenario.runs else ""
    if hunt is None:
        return Finding(*told, f"{scenario.words}.", tuple(_doubts(Trial("", None), found)))
    if hunt.harmful:
        doubt = f"Schedule {hunt.schedules} did harm, but its replay did not fail."
        return Finding(*told, f"{scenario.words}.", (doubt,), replay=replay)
    if hunt.problem:
        return Finding(*told, f"{scenario.words}.", (hunt.problem,), replay=replay)
    said = [
        f"{scenario.words}. No harm came to {counted(hunt.operations, 'operation')} in "
        f"{counted(hunt.survived, 'schedule')}."
    ]
    said += [f"The harm in {hunt.apart} more is accepted, or unavoidable."] * bool(hunt.apart)
    said += [f"It left out what is known of {listed(hunt.without)}."] * bool(hunt.without)
    return Finding(*told, " ".join([*said, "`chaoslab hunt --target` tries many more."]))


def not_tried(found: Verified) -> dict[str, str]:
    """Each thing that does not count, and why."""
    return {p.id: p.summary for p in found.record.probes if not p.applies} | found.record.left_out


def _doubts(trial: Trial, found: Verified) -> Iterator[str]:
    if trial.run is None and found.record.problem:
        yield f"Not played, since no job could be followed without faults: {found.record.problem}"
    elif trial.run is None:
        yield "The command was cut short before this had been played."
    else:
        yield from (f"{capital(reason)}." for reason in trial.run.reasons)
    if trial.missed_submit:
        yield "No repeated submit reached the API, so nothing was tested."


def meaning_of(harms: Iterable[str]) -> str:
    return f"{capital(listed(HARMS[word].present for word in harms))}."
