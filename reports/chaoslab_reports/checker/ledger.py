"""What the ledger says of jobs' steps: which were repeated, cut short or left in a wrong state."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from chaoslab_reports.history.events import FaultBegan, StepBegan
from chaoslab_reports.history.index import FaultWindow, HistoryIndex, JobRecord


@dataclass(frozen=True)
class KilledAttempt:
    """An attempt that died with its worker."""

    attempt: StepBegan
    kill: FaultBegan
    takeover_s: float  # infinite if it was never taken up
    least_s: float  # the same, but if that may yet happen, how long it had waited


@dataclass(frozen=True)
class StepSummary:
    """What the ledger says of all of one operation's jobs."""

    attempts: int = 0
    repeats: tuple[StepBegan, ...] = ()
    left_done: tuple[str, ...] = ()  # steps still in effect, of a job that did not complete
    left_undone: tuple[str, ...] = ()  # steps undone, of a job that did
    cuts: tuple[KilledAttempt, ...] = ()
    unfinished: bool = False  # a job could still take more steps

    @property
    def compensations_missed(self) -> int:
        return len(self.left_done) + len(self.left_undone)


def judge_work(jobs: list[JobRecord], history: HistoryIndex) -> StepSummary:
    """Sums up the steps of an operation's jobs. It is empty where no ledger was kept."""
    if not history.start.steps:
        return StepSummary()
    over = [job for job in jobs if job.ended or job.forgotten]
    # A one-step job has no compensation to miss.
    judged = over if history.start.steps > 1 else []
    wrong = [(_completed(job), step) for job in judged for step in _in_wrong_state(job)]
    return StepSummary(
        attempts=sum(len(_attempts(job)) for job in jobs),
        repeats=tuple(attempt for job in jobs for attempt in _repeats(job)),
        left_done=tuple(step for completed, step in wrong if not completed),
        left_undone=tuple(step for completed, step in wrong if completed),
        cuts=tuple(cut for job in jobs for cut in _cuts(job, history)),
        unfinished=len(over) < len(jobs),
    )


def _attempts(job: JobRecord) -> list[StepBegan]:
    return [entry for entry in job.ledger if isinstance(entry, StepBegan)]


def _completed(job: JobRecord) -> bool:
    return job.ended is not None and job.ended.state == "completed"


def _repeats(job: JobRecord) -> Iterator[StepBegan]:
    done = set[str]()
    for attempt in _attempts(job):
        if attempt.effect:
            if attempt.step in done:
                yield attempt
            done.add(attempt.step)


def _in_wrong_state(job: JobRecord) -> list[str]:
    """The steps that are not as the job's end requires. A step's last effect is what stands."""
    in_effect = {a.undoes or a.step: not a.undoes for a in _attempts(job) if a.effect}
    return [step for step, stands in in_effect.items() if stands != _completed(job)]


def _cuts(job: JobRecord, history: HistoryIndex) -> Iterator[KilledAttempt]:
    ended_at = job.ended.at if job.ended else math.inf
    attempts = list(_with_kills(job, history.kills))
    for place, (attempt, kill) in enumerate(attempts):
        if kill is None or ended_at < kill.at:
            continue
        later = (a.at for a, by in attempts[place + 1 :] if by is not kill and a.at >= kill.at)
        takeover = min([ended_at, *later]) - kill.at
        least = takeover if job.forgotten else min(takeover, history.end - kill.at)
        yield KilledAttempt(attempt, kill, takeover, least)


def _with_kills(
    job: JobRecord, kills: list[FaultWindow]
) -> Iterator[tuple[StepBegan, FaultBegan | None]]:
    """Each attempt and, if it was never seen out, the first kill that could be why."""
    unended = defaultdict[str, list[StepBegan]](list)
    for entry in job.ledger:
        if isinstance(entry, StepBegan):
            unended[entry.step].append(entry)
        elif unended[entry.step]:
            unended[entry.step].pop()  # the latest, since a killed attempt never ends
    for attempt in _attempts(job):
        # On the wall clock, the old worker's last attempt can be noted just after the fault
        # begins, and the new one's first just before it ends. The middle parts the two.
        after = (kill.began for kill in kills if attempt.at < (kill.began.at + kill.end) / 2)
        is_unended = any(attempt is each for each in unended[attempt.step])
        yield attempt, next(after, None) if is_unended else None
