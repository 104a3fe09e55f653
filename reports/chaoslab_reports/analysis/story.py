"""One operation's story: what happened to it, how it ended and why."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from chaoslab_reports.analysis.grid import run_name
from chaoslab_reports.analysis.steps import Step, short, steps_of
from chaoslab_reports.checker.ledger import Work
from chaoslab_reports.checker.outcomes import Operation, judge_operations
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.events import (
    Event,
    HistoryError,
    JobCreated,
    JobProgressed,
    StepBegan,
    StepEnded,
)
from chaoslab_reports.history.index import FaultWindow, HistoryIndex, OperationRecord
from chaoslab_reports.render.escaping import printable
from chaoslab_reports.wording import counted, listed, seconds

FOLD_FROM = 3


@dataclass(frozen=True)
class Story:
    operation: Operation
    steps: list[Step]
    faults: list[FaultWindow]  # those on its device
    run_ended_at: float
    why: str


def tell(history: Iterable[Event], operation_id: str) -> Story:
    """Raises HistoryError if the history has no such operation."""
    events: list[Event] = []
    facts = HistoryIndex(_noting(history, operation_id, events))
    if operation_id not in facts.operations:
        raise HistoryError(f"it has no operation {operation_id!r}")
    known = facts.operations[operation_id]
    operation = next(o for o in judge_operations(facts) if o.id == operation_id)
    why = _why(operation, known, facts)
    if operation.jobs_created > max(1, len(known.jobs)):
        why += f" The work of this one operation was done {operation.jobs_created} times."
    elif operation.jobs_created > 1:
        why += f" The server made {operation.jobs_created} jobs for this one operation."
    if operation.overdue:
        limit = "`job_timeout`" if facts.start.on_target else "the person's patience"
        why += f" The job was overdue by more than {limit}."
    if operation.failed_by_fault:
        why += " The job failed after a fault, though jobs without faults complete."
    if operation.exposed is False:
        why += " No fault had any effect on this operation."
    for whose, way in (("person's", operation.up), ("job's", operation.down)):
        if way.lost or way.repeated or way.reordered:
            why += (
                f" Of the {whose} {counted(way.sent, 'message')}: {way.lost} lost, "
                f"{way.repeated} repeated, {way.reordered} out of order."
            )
    why = " ".join([why, *_of_work(operation.work)])
    steps = list(_folded(steps_of(events, facts, known, operation.work)))
    return Story(operation, steps, facts.windows_on(operation.device), facts.end, why)


def story_text(run: Run, story: Story) -> str:
    """Plain text: print it without Rich's markup."""
    operation = story.operation
    lines = [
        f"Operation {operation.id} on {operation.kind} device {operation.device}",
        run_name(run),
        "",
        *(f"{step.at:9.3f} s  {step.actor:<8}{step.text}" for step in story.steps),
        "",
        *textwrap.wrap(f"Outcome: {outcome_label(operation)}. {story.why}", 80),
    ]
    if run.verdict == "inconclusive":
        lines += textwrap.wrap(f"This run is inconclusive: {'; '.join(run.reasons)}.", 80)
    if run.replay:
        lines += ["", f"Replay: {run.replay}"]
    return "\n".join(map(printable, lines))


def outcome_label(operation: Operation) -> str:
    harms = [counted(operation.jobs_created - 1, "duplicate job")] * (operation.jobs_created > 1)
    harms += ["an overdue job"] * operation.overdue + ["garbled messages"] * operation.garbled
    harms += ["a job that a fault made fail"] * operation.failed_by_fault
    if operation.uncompensated:
        harms.append(counted(operation.work.compensations_missed, "missed compensation"))
    return f"{operation.outcome}, with {listed(harms)}" if harms else operation.outcome


def _noting(history: Iterable[Event], operation: str, noted: list[Event]) -> Iterator[Event]:
    """Passes every event on, and notes those that may bear on the operation."""
    jobs = set[str]()
    for event in history:
        ours = getattr(event, "operation", operation) == operation
        if ours and isinstance(event, JobCreated):
            jobs.add(event.job)
        if isinstance(event, JobProgressed | StepBegan | StepEnded):
            ours = event.job in jobs
        if ours:
            noted.append(event)
        yield event


def _folded(steps: list[Step]) -> Iterator[Step]:
    """Like steps fold together between turning points, never across one."""
    for foldable, stretch in groupby(steps, key=lambda step: bool(step.likeness)):
        if not foldable:
            yield from stretch
            continue
        alike = defaultdict[str, list[Step]](list)
        ordered = list(stretch)
        for step in ordered:
            alike[step.likeness].append(step)
        for step in ordered:
            group = alike[step.likeness]
            if len(group) < FOLD_FROM:
                yield step
            elif step is group[0]:
                text = f"{step.likeness} ({len(group):,} times, until {group[-1].at:.1f} s)"
                spans = tuple(span for like in group for span in like.spans)
                yield Step(step.actor, text, spans, step.bad, step.likeness)


def _of_work(work: Work) -> Iterator[str]:
    def named(steps: Iterable[str]) -> str:
        return listed(f'"{step}"' for step in dict.fromkeys(steps))

    if work.left_done:
        yield f"Nothing undid the last effect of {named(work.left_done)}."
    if work.left_undone:
        yield f"The job completed with {named(work.left_undone)} undone."
    if work.repeats:
        yield f"The ledger has more than one effect of {named(a.step for a in work.repeats)}."
    if work.cuts:
        worst = max(work.cuts, key=lambda cut: cut.takeover_s)
        fate = f"{seconds(worst.takeover_s)} passed before the job went on or ended"
        if worst.takeover_s == math.inf:
            fate = "nothing had taken it over when the run ended"
        yield f'The worker was killed in "{worst.attempt.step}", and {fate}.'


def _why(operation: Operation, known: OperationRecord, facts: HistoryIndex) -> str:
    patience = f"{facts.start.patience:g} s of patience"
    if facts.start.patience_after_faults and facts.windows:
        patience += f" (not counted until the faults were over, at {facts.last_fault_end:.1f} s)"
    run_end = f"the run ended at {facts.end:.1f} s"
    done_at, shown_at = operation.server_done_at, operation.shown_at
    said = listed(
        ("an error" if end.state == "error" else f'"{end.state}"') + f" at {end.at:.1f} s"
        for end in known.ends_shown
    )
    truth = listed(
        f"job {short(job.id)} {job.ended.state} at {job.ended.at:.1f} s"
        if job.ended
        else f"job {short(job.id)} {'was forgotten' if job.forgotten else 'had not ended'}"
        for job in known.jobs
    )
    if operation.jobs_created and not known.jobs and operation.outcome != "undecided":
        screen = f"the screen showed {said}" if said else f"{patience} ran out with no result"
        return f"The work ran, for a submit whose answer nobody read, and {screen}."
    match operation.outcome:
        case "wrong" if known.executions == 0 and known.jobs:
            return f"The screen showed {said}, but the work never ran."
        case "wrong":
            return f"The screen showed {said}, but {truth or 'no job was made'}."
        case "missed":
            late = f"It came late, at {shown_at:.1f} s." if said else f"Still none when {run_end}."
            return (
                f"The job ended at {done_at:.1f} s, and {patience} ran out with no result. {late}"
            )
        case "shown":
            return f"The screen showed {said}, and {truth}."
        case "refused":
            return f"No job was made, and the screen showed {said}."
        case "lost" if known.jobs:
            return "The server accepted the job and then forgot it."
        case "lost":
            return f"No job was made, and {patience} ran out with nothing shown."
    if done_at is not None and not said:
        return f"The job ended at {done_at:.1f} s, but {run_end}, before {patience} ran out."
    if known.jobs:
        return f"When {run_end}, {truth}."
    return f"No job had been made when {run_end}, before {patience} ran out."
