"""The events that bear on one operation, each put in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from chaoslab_reports.checker.ledger import Cut, Work
from chaoslab_reports.history import events as h
from chaoslab_reports.history.index import HistoryIndex, OperationRecord
from chaoslab_reports.history.spans import Span
from chaoslab_reports.wording import seconds

Actor = Literal["person", "device", "gateway", "server", "worker", "fault", "screen"]

_ROUTES = {
    "submit": "submit",
    "status": "status request",
    "events": "event stream",
    "poll": "long poll",
    "socket": "WebSocket",
    "lookup": "look-up by reference",
    "messages": "POST of messages",
}


@dataclass(frozen=True)
class Step:
    actor: Actor
    text: str
    spans: tuple[Span, ...]  # one for each time that it happened; a moment ends as it begins
    bad: bool = False
    likeness: str = ""  # steps that share it can be told as one; empty for a turning point

    @property
    def at(self) -> float:
        return self.spans[0][1]


def steps_of(
    events: Sequence[h.Event], facts: HistoryIndex, operation: OperationRecord, work: Work
) -> list[Step]:
    """In time order."""
    reader = _Reader(events, facts, operation, work)
    steps = [step for event in events for step in reader.read(event)]
    return sorted([*steps, *map(reader.cut, work.cuts)], key=lambda step: step.at)


def short(job: str) -> str:
    """A long ID is given in full only where the job is made."""
    return job if len(job) <= 12 else f"{job[:4]}..{job[-4:]}"


class _Reader:
    def __init__(
        self, events: Sequence[h.Event], facts: HistoryIndex, operation: OperationRecord, work: Work
    ) -> None:
        self._facts, self._tap, self._work = facts, operation.tap, work
        self._jobs = [job.id for job in operation.jobs]
        self._on_screen: set[tuple[str, float]] = set()
        self._siblings = [
            other
            for other in facts.operations.values()
            if other.tap.device == self._tap.device and other is not operation
        ]
        self._submits = [
            (event.started_at, event.at)
            for event in events
            if isinstance(event, h.Attempted)
            and (event.operation, event.route) == (self._tap.operation, "submit")
        ]
        until = operation.ends_shown[-1].at if operation.ends_shown else facts.end
        self._faults = {
            (window.began.fault, window.began.device): window.began
            for window in facts.windows_on(self._tap.device)
            if window.began.at <= until and window.end >= self._tap.at
        }

    def read(self, event: h.Event) -> Iterator[Step]:
        if getattr(event, "operation", self._tap.operation) != self._tap.operation:
            return
        now = ((event.at, event.at),)
        match event:
            case h.Tapped():
                yield Step("person", "taps" if event is self._tap else "taps again", now)
            case h.Attempted():
                like = f"{_ROUTES.get(event.route, event.route)}: {event.result}"
                text = f"{like} (after {seconds(event.at - event.started_at)})"
                yield Step("device", text, ((event.started_at, event.at),), not event.ok, like)
            case h.Accepted():
                yield Step("device", f"learns of job {short(event.job)}", now)
            case h.RequestSeen() if self._is_ours(event):
                answer = f" and answers {event.refused_with} itself" if event.refused_with else ""
                parts = event.path.partition("?")[0].split("/")
                path = "/".join(short(part) if part in self._jobs else part for part in parts)
                text = f"sees {event.method} {path}{answer}"
                yield Step("gateway", text, now, bool(answer), text)
            case h.SubmitAnswered():
                job = f", job {short(event.job)}" if event.job else ""
                text = f"reads the server's answer to a submit: {event.status}{job}"
                yield Step("gateway", text, now, event.status >= 400, text)
            case h.SubmitAbandoned():
                fate = "waits for its answer all the same" if event.hidden else "hangs up too"
                text = f"sees the device leave in the middle of a submit, and {fate}"
                yield Step("gateway", text, now, likeness=text)
            case h.AnswerDiscarded():
                text = f"discards an answer ({_ROUTES.get(event.route, event.route)})"
                yield Step("fault", text, now, True, text)
            case h.MessageSent():
                like = "sends a message"
                yield Step("person", f"sends message {event.number}", now, likeness=like)
            case h.MessageStored():
                like = "stores a message"
                yield Step("server", f"stores message {event.number}", now, likeness=like)
            case h.WebhookDelivered() if event.job in self._jobs:
                kind = "a forged webhook" if event.forged else "a webhook"
                text = f'gets {kind} that says "{event.says}": {event.result}'
                bad = event.result.startswith("2") == event.forged
                yield Step("server", text, now, bad, text if event.says == "processing" else "")
            case h.ExecutionsCounted() if event.count > len(self._jobs):
                yield Step("server", f"has done the work {event.count} times", now, True)
            case h.JobCreated():
                again = event.job != self._jobs[0]
                text = f"makes job {event.job}{', a duplicate' if again else ''}"
                yield Step("server", text, now, again, "makes a duplicate job" if again else "")
            case h.JobProgressed() if event.job in self._jobs:
                text = f"job {short(event.job)} makes progress"
                yield Step("server", text, now, likeness=text)
            case h.StepBegan() if event.job in self._jobs:
                yield self._attempt(event)
            case h.JobEnded() if event.job in self._jobs:
                yield Step("server", f"job {short(event.job)} ends: {event.state}", now)
            case h.JobForgotten() if event.job in self._jobs:
                yield Step("server", f"has forgotten job {short(event.job)}", now, True)
            case h.ProgressShown() if (event.job, event.progress) not in self._on_screen:
                self._on_screen.add((event.job, event.progress))
                yield Step("screen", "shows progress", now, likeness="shows progress")
            case h.EndShown(state="error"):
                yield Step("screen", "shows an error: the app gave up", now, True)
            case h.EndShown():
                yield Step("screen", f'shows "{event.state}"', now)
            case h.FaultBegan() if (event.fault, event.device) in self._faults:
                verb = "begins" if event.lasts else "strikes"
                yield Step("fault", f"{event.kind} {verb} (enacted by {event.enacted_by})", now)
            case h.FaultEnded() if began := self._faults.get((event.fault, event.device)):
                yield Step("fault", f"{began.kind} ends", now)

    def cut(self, cut: Cut) -> Step:
        span = (cut.attempt.at, max(cut.attempt.at, cut.kill.at))
        return Step(
            "worker", f"is killed in the middle of {self._name(cut.attempt)}", (span,), True
        )

    def _attempt(self, attempt: h.StepBegan) -> Step:
        now, name = ((attempt.at, attempt.at),), self._name(attempt)
        if not attempt.effect:
            text = f"tries {name}, with no effect"
            return Step("worker", text, now, True, text)
        again = any(attempt is repeat for repeat in self._work.repeats)
        return Step("worker", f"begins {name}, which takes effect{' again' * again}", now)

    def _name(self, attempt: h.StepBegan) -> str:
        name = f'"{attempt.step}"' + f' (to undo "{attempt.undoes}")' * bool(attempt.undoes)
        return name + f" of job {short(attempt.job)}" * (len(self._jobs) > 1)

    def _is_ours(self, request: h.RequestSeen) -> bool:
        """The gateway knows a request's device, but not its operation."""
        if request.device != self._tap.device:
            return False
        named = set(request.path.partition("?")[0].split("/"))
        if not self._siblings or named.intersection(self._jobs):
            return True
        if any(job.id in named for other in self._siblings for job in other.jobs):
            return False
        return any(start <= request.at <= end for start, end in self._submits)
