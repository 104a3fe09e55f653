"""What a run leaves out, and what a history on a target says of why it came to harm."""

from collections import Counter
from collections.abc import Iterator

from chaoslab_reports.checker.outcomes import OUTCOME_METRICS, Operation
from chaoslab_reports.history.events import RunStarted
from chaoslab_reports.history.index import HistoryIndex, OperationRecord
from chaoslab_reports.wording import counted, listed

UNCOUNTED = "executions were not observed, so work that ran twice under one job ID is not counted"
UNOBSERVED = f"{UNCOUNTED}; an [executions] route would show it"
_HIDDEN_ABORTS = (
    "where an app left in the middle of a submit, the gateway hid that from the target, to learn "
    "the job's ID; with an [executions] route, it passes the abort on"
)
_FAILED_ANYWAY = "some jobs failed, and no fault is known to be why; `failed_jobs` counts them"
_TIMERS_PUT_OFF = (
    "the app kept polling through a long silence, so its waits of under 0.6 s were stretched. An "
    "expiry that counts such waits was not tested"
)
_NOT_MISSED = ("wrong", "refused", "lost")
_MOST_CRASHES = 3  # different ones, in a verdict
_STORED_FROM = 3  # equal errors in a row, which no passing fault would give


def limitations(history: HistoryIndex, operations: list[Operation]) -> list[str]:
    """What any verdict on this run leaves out."""
    harmless = history.start.harmless_repeats
    repeats = sum(max(0, each.jobs_created - 1) for each in operations)
    excused = (
        "repeats are not counted as duplicates, since the target's file says that they are "
        f"harmless; the lab saw {repeats:,}"
    )
    if history.start.real_app:
        return [excused if harmless else UNCOUNTED, "a proxy cannot see the screen"]
    if not history.start.on_target:
        start = history.start
        return [*start.limitations, *start.warnings, *_not_counted_as_missed(start, operations)]
    hid = any(each.hidden_aborts for each in history.operations.values())
    unseen = [UNOBSERVED] * (not history.counts_executions) + [_HIDDEN_ABORTS] * hid
    unseen = [excused] if harmless else unseen
    failed = history.start.jobs_succeed and any(
        o.failed_jobs and not o.failed_by_fault for o in operations
    )
    unseen += [_TIMERS_PUT_OFF] * history.timers_put_off
    return [*unseen, *[_FAILED_ANYWAY] * failed, *history.start.limitations]


def _not_counted_as_missed(start: RunStarted, operations: list[Operation]) -> list[str]:
    """A limit on missed results is met by an app that gives up, since it has told the person."""
    stated = {each.metric for each in start.expectations}
    limits = {each.metric for each in start.expectations if each.comparison not in (">", ">=")}
    if "shown" in stated or limits.isdisjoint(("missed_terminal", "never_shown")):
        return []
    met = {operation.outcome for operation in operations}
    unjudged = [word for word in _NOT_MISSED if word in met and OUTCOME_METRICS[word] not in stated]
    return [
        f"with `{start.strategy}`, operations were {listed(unjudged)}. They do not count as "
        'missed, so no expectation judges them; `shown = "all"` would'
    ] * bool(unjudged)


def causes(history: HistoryIndex, operations: list[Operation]) -> list[str]:
    """Why a user's client crashed, or apps came to harm on a target, and what to do about it."""
    crashes = Counter(o.crashes[0].problem for o in history.operations.values() if o.crashes)
    told = [
        f"in {counted(count, 'operation')}, {history.start.client} {problem}"
        for problem, count in crashes.most_common(_MOST_CRASHES)
    ]
    if not history.start.on_target or history.start.real_app:
        return told
    harmed = (each for each in operations if each.harms)
    found = Counter(
        c for each in harmed for c in _causes(each, history.operations[each.id], history)
    )
    return told + [f"in {counted(n, 'operation')}, {cause}" for cause, n in found.items()]


def _causes(operation: Operation, known: OperationRecord, history: HistoryIndex) -> Iterator[str]:
    if operation.duplicates:
        yield _of_duplicate(operation, known)
    if operation.failed_by_fault:
        yield (
            "the job failed after a fault or a repeated submit, though jobs without them complete. "
            "Keep a job running when its caller or its stream goes away, or its key comes again"
        )
    if operation.overdue:
        yield _of_stuck(operation, known, history)
    if operation.outcome == "wrong" and known.executions == 0:
        yield "the job was said to have completed, and [executions] counted no work for it"
    if any(job.ended and job.ended.revised for job in known.jobs):
        yield "the status route gave one end, and later the other. An end must be final"
    if operation.outcome == "lost" and known.jobs:
        yield "the target accepted a job, and its status route later knew nothing of it"
    if not known.accepted:
        yield from _of_submits(known)


def _of_duplicate(operation: Operation, known: OperationRecord) -> str:
    if operation.jobs_created > max(known.acted_submits, len(known.jobs)):
        return (
            "the work ran more often than the app sent it, so no idempotency key at the API could "
            "have stopped it. Look for redelivery by a queue (a visibility timeout shorter than "
            "the job), or for a proxy that retries"
        )
    if known.passed_aborts:
        return (
            "a submit was broken off before its answer, and its retry ran the work again. Send a "
            "key, and store it with its job in one step that the caller's leaving cannot cancel"
        )
    did = "ran the work again" if (known.executions or 0) > 1 else "made a second job"
    return (
        f"a repeated submit {did}. Send an idempotency key, and have the API answer a repeat with "
        "the first job"
    )


def _of_stuck(operation: Operation, known: OperationRecord, history: HistoryIndex) -> str:
    stuck = next(job.stuck for job in known.jobs if job.stuck)
    faults = listed(
        f"the fault '{history.start.faults[index]}'" for index in sorted(operation.faults)
    )
    what = f"{faults} stopped the job" if faults else "the job stopped"
    still = f'it was still "{stuck.state}"' if history.start.has_status else "the log had no end"
    return (
        f"{what}: after `job_timeout` {still}, while jobs without faults "
        "reach their end" + ". If that state is an end, add it to `failed`" * stuck.is_new_state
    )


def _of_submits(known: OperationRecord) -> Iterator[str]:
    """Why the app never learnt of a job."""
    statuses = [answer.status for answer in known.answers]
    last = set(statuses[-_STORED_FROM:])
    if len(statuses) >= _STORED_FROM and len(last) == 1 and 500 <= statuses[-1] <= 501:
        yield (
            f"every retry of the submit got {statuses[-1]}, which looks like a stored error: the "
            "key's first answer, replayed. Store only answers that made a job or refused for good"
        )
    elif len(statuses) >= _STORED_FROM and last == {409}:
        yield "every retry of the submit got 409: its key was never settled"
    if problem := next((answer.problem for answer in known.answers if answer.problem), None):
        first = known.answers[0]
        which = "a repeated submit" if first.job else "a submit"
        yield f"the app could not use the answer to {which}: {problem}" + (
            ". A replay must carry all that the first answer did" * bool(first.job)
        )
