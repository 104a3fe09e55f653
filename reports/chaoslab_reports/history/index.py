"""A history sorted by what it is about: jobs, operations, faults and the gateway."""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from chaoslab_reports.history import events as h
from chaoslab_reports.history.migration import traits_of
from chaoslab_reports.history.real_app import RequestEvent, RequestRecord, join_retries
from chaoslab_reports.history.spans import Span, merge

# These say that nothing was done. After any other status, or none, a job may have been made.
NOTHING_DONE = frozenset((307, 308, *range(400, 500))) - {408, 499}


@dataclass
class JobRecord:
    """All that the history says of one job."""

    id: str
    created_at: float
    due_at: float | None = None
    progress: list[h.JobProgressed] = field(default_factory=list)
    ended: h.JobEnded | None = None
    forgotten: bool = False
    stuck: h.JobStuck | None = None
    unconfirmed: bool = False
    ledger: list[h.StepBegan | h.StepEnded] = field(default_factory=list)
    # The rest is for a real app.
    requests: list[RequestRecord] = field(default_factory=list)
    fetches: list[h.EndFetched] = field(default_factory=list)
    unread_at: float = -math.inf  # the last time
    unended: h.JobUnended | None = None
    elsewhere: bool = False

    @property
    def state(self) -> h.EndState | None:
        """Its end: by the server, or else as a real app was told."""
        known = self.ended or next(iter(self.fetches), None)
        return known.state if known else None

    @property
    def running_at(self) -> float | None:
        """When its status route last had no end for it, if it was polled."""
        polled = self.ended or self.unended
        return polled.running_at if polled else None

    @property
    def fetched_at(self) -> float:
        return self.fetches[0].at if self.fetches else math.inf

    @property
    def overdue(self) -> bool:
        return self.unended is not None and self.unended.overdue


@dataclass
class OperationRecord:
    """All that the history says of one operation. A real app's `tap` is its first submit."""

    tap: h.Tapped
    faults_before: int  # how many had begun; a fault and a tap may share an instant
    jobs: list[JobRecord] = field(default_factory=list)
    accepted: list[str] = field(default_factory=list)
    progress_shown: list[h.ProgressShown] = field(default_factory=list)
    messages_sent: list[h.MessageSent] = field(default_factory=list)
    messages_stored: list[h.MessageStored] = field(default_factory=list)
    ends_shown: list[h.EndShown] = field(default_factory=list)
    executions: int | None = None  # where they were counted
    touched_by: set[int] = field(default_factory=set)  # faults, by their recorded effects
    disruptions: list[h.Disrupted] = field(default_factory=list)  # but for refusals, which are many
    taps: int = 0
    attempts: list[h.Attempted] = field(default_factory=list)  # a simulated app's
    last_request_at: float = -math.inf  # when it was over
    request_broke: bool = False
    submit_timed_out: bool = False
    forwarded: int = 0
    answers: list[h.SubmitAnswered] = field(default_factory=list)
    hidden_aborts: int = 0
    passed_aborts: int = 0
    repeats_echo: bool = False  # a submit got an ID again, which a second job would have had too
    crashes: list[h.ClientCrashed] = field(default_factory=list)
    tries: list[RequestRecord] = field(default_factory=list)  # a real app's submits

    @property
    def app_requests(self) -> list[RequestRecord]:
        """A real app's submits for the operation, and its requests about the jobs."""
        about = (each for job in self.jobs for each in job.requests)
        return list({id(each): each for each in (*self.tries, *about)}.values())

    @property
    def submits(self) -> int:
        """How many submits reached the server. Format 1 has only the ones that were answered."""
        return max(self.forwarded, len(self.answers))

    @property
    def acted_submits(self) -> int:
        """How many submits the server neither redirected nor refused."""
        return self.submits - sum(answer.status in NOTHING_DONE for answer in self.answers)

    @property
    def unexplained_submits(self) -> int:
        """How many submits may have made a job which the gateway did not see."""
        return self.acted_submits - sum(bool(answer.job) for answer in self.answers)

    def note_disruption(self, event: h.Disrupted) -> None:
        if event.fault is not None:
            self.touched_by.add(event.fault)
        if event.how != "refused":
            self.disruptions.append(event)

    def followed_job(self) -> JobRecord | None:
        """The job that the person waits for: the one the device knew of, else the first to end."""
        named = [shown.job for shown in self.ends_shown if shown.job] or self.accepted
        candidates = [job for job in self.jobs if job.id in named] or self.jobs
        return min(
            candidates, key=lambda job: job.ended.at if job.ended else float("inf"), default=None
        )


@dataclass
class FaultWindow:
    """One fault on one device, or on all. A fault that does not last ends as it begins."""

    began: h.FaultBegan
    end: float
    healed: bool
    number: int = 0  # in the order in which they began


class HistoryIndex:
    """Reads a history's events once, and keeps only those that a measure needs."""

    def __init__(self, events: Iterable[h.Event]) -> None:
        events = iter(events)
        event = next(events, None)
        if not isinstance(event, h.RunStarted):
            raise h.HistoryError("it does not begin with RunStarted")
        self.start: h.RunStarted = event
        self.operations: dict[str, OperationRecord] = {}
        self.windows: list[FaultWindow] = []
        self.requests: list[h.RequestSeen] = []
        self.connections: list[h.ConnectionOpened | h.ConnectionClosed] = []
        self.traffic: list[h.Traffic] = []
        self.lags: list[h.LabLagged] = []
        self.doubts: list[h.Doubted] = []
        self.logged: list[h.Logged] = []
        self.timers_put_off = False
        self.diverged: h.Diverged | None = None
        self.discarded: list[h.AnswerDiscarded] = []
        # By device: when the gateway refused a request, in a history that does not say whose doing
        # that was; and when a target's rate limit did.
        self.refusals: dict[int, list[float]] = defaultdict(list)
        self.limited: dict[int, list[float]] = defaultdict(list)
        self.stacks_used: list[h.StackUsed] = []
        self.shows_progress = False
        self.controls: list[h.EndState] = []
        self.records_effects = self.start.format >= 2
        self.counts_executions = self.start.has_executions
        self.jobs: dict[str, JobRecord] = {}
        self.app_requests: dict[str, RequestRecord] = {}
        self.touched_sockets: set[int] = set()  # faults that met a WebSocket of no one job
        self._echoed: set[str | None] = set()  # jobs
        self._unclaimed: dict[int, list[h.Disrupted]] = defaultdict(list)  # by device
        self._in_force: dict[tuple[int, int | None], FaultWindow] = {}
        self._windows_on: dict[int | None, list[FaultWindow]] = defaultdict(list)
        add = self._add_of_real_app if self.start.real_app else self._add
        for event in events:
            try:
                add(event)
            except KeyError as error:
                raise h.HistoryError(f"{event} refers to {error}, which never began") from error
        if not isinstance(event, h.RunEnded):
            raise h.HistoryError("it was cut short: it does not end with RunEnded")
        self.end = event.at
        for window in self.windows:
            if not window.healed:
                window.end = self.end
        self.kills = [window for window in self.windows if window.began.kills_worker]
        self.last_fault_end = max((window.end for window in self.windows), default=0.0)
        if self.start.real_app:
            self._infer_operations()

    @cached_property
    def request_times(self) -> dict[int, list[float]]:
        """When each device's requests reached the gateway, in order. Some devices have none."""
        times = defaultdict[int, list[float]](list)
        for request in self.requests:
            times[request.device].append(request.at)
        return {device: sorted(own) for device, own in times.items()}

    @cached_property
    def requests_per_second(self) -> Counter[int]:
        return Counter(int(request.at) for request in self.requests)

    def windows_on(self, device: int) -> list[FaultWindow]:
        """The faults on that device, and those on all."""
        return self._windows_on[None] + self._windows_on[device]

    def traits(self, window: FaultWindow) -> h.FaultTraits:
        return traits_of(window.began.kind, self.start.fault_traits)

    def under(self, device: int, matches: Callable[[h.FaultBegan], bool]) -> list[Span]:
        """When a matching fault was in force on the device."""
        return merge((w.began.at, w.end) for w in self.windows_on(device) if matches(w.began))

    def unshown_until(self, operation: OperationRecord) -> float:
        """When an operation's screen first showed an end, or else when the run ended."""
        return operation.ends_shown[0].at if operation.ends_shown else self.end

    def was_limited(self, operation: str) -> bool:
        """Whether a rate limit turned an operation's device away while it was waiting."""
        known = self.operations[operation]
        until = self.unshown_until(known)
        return any(known.tap.at <= at <= until for at in self.limited.get(known.tap.device, ()))

    def _add(self, event: h.Event) -> None:
        match event:  # the commonest first
            case h.RequestSeen():
                self.requests.append(event)
                if event.refused_with and not self.start.attributes_refusals:
                    self.refusals[event.device].append(event.at)
            case h.Attempted():
                known = self.operations[event.operation]
                known.attempts.append(event)
                known.last_request_at = event.at
                known.request_broke |= not event.ok
                known.submit_timed_out |= (event.route, event.result) == ("submit", h.TIMED_OUT)
                if self._unclaimed:
                    self._claim_disruptions(known, event)
            case h.Disrupted():
                self._add_disruption(event)
            case h.ProgressShown():
                # Progress is most of a history, so its events share their strings.
                known = self.operations[event.operation]
                self.shows_progress = True
                known.progress_shown.append(
                    replace(event, operation=known.tap.operation, job=sys.intern(event.job))
                )
            case h.JobProgressed():
                job = self.jobs[event.job]
                job.progress.append(replace(event, job=job.id))
            case h.ConnectionOpened() | h.ConnectionClosed():
                self.connections.append(event)
            case h.Tapped():
                if event.device not in range(len(self.start.devices)):
                    raise h.HistoryError(f"{event} is on a device that the run does not have")
                self.operations.setdefault(
                    event.operation, OperationRecord(event, len(self.windows))
                ).taps += 1
            case h.Accepted():
                self.operations[event.operation].accepted.append(event.job)
            case h.MessageSent():
                self.operations[event.operation].messages_sent.append(event)
            case h.MessageStored():
                self.operations[event.operation].messages_stored.append(event)
            case h.EndShown():
                self.operations[event.operation].ends_shown.append(event)
            case h.JobCreated():
                due_at = None if event.planned_s is None else event.at + event.planned_s
                self.jobs[event.job] = JobRecord(event.job, event.at, due_at)
                self.operations[event.operation].jobs.append(self.jobs[event.job])
            case h.JobEnded():
                self.jobs[event.job].ended = event
            case h.JobForgotten():
                self.jobs[event.job].forgotten = True
            case h.JobStuck():
                self.jobs[event.job].stuck = event
            case h.ControlEnded():
                self.controls.append(event.state)
            case h.JobUnconfirmed():
                self.jobs[event.job].unconfirmed = True
            case h.SubmitForwarded():
                self.operations[event.operation].forwarded += 1
            case h.SubmitAnswered():
                self._add_answer(self.operations[event.operation], event)
            case h.SubmitAbandoned(hidden=True):
                self.operations[event.operation].hidden_aborts += 1
            case h.SubmitAbandoned():
                self.operations[event.operation].passed_aborts += 1
            case h.RateLimited():
                self.limited[event.device].append(event.at)
            case h.Exposed():
                self.operations[event.operation].touched_by.add(event.fault)
            case h.AnswerDiscarded():
                self.operations[event.operation].touched_by.add(event.fault)
                self.discarded.append(event)
            case h.StepBegan() | h.StepEnded():
                self.jobs[event.job].ledger.append(event)
            case h.FaultBegan():
                window = FaultWindow(event, event.at, not event.lasts, len(self.windows))
                self.windows.append(window)
                self._windows_on[event.device].append(window)
                self._in_force[event.fault, event.device] = window
            case h.FaultEnded():
                window = self._in_force.pop((event.fault, event.device))
                window.end, window.healed = event.at, True
            case h.Traffic():
                self.traffic.append(event)
            case h.LabLagged():
                self.lags.append(event)
            case h.ExecutionsCounted():
                self.operations[event.operation].executions = event.count
                self.counts_executions = True
            case h.Doubted():
                self.doubts.append(event)
            case h.Logged():
                self.logged.append(event)
            case h.TimersPutOff():
                self.timers_put_off = True
            case h.Diverged():
                self.diverged = event
            case h.StackUsed():
                self._add_stack(event)
            case h.ClientCrashed():
                self.operations[event.operation].crashes.append(event)

    def _add_stack(self, event: h.StackUsed) -> None:
        self.stacks_used.append(event)
        self.start = replace(
            self.start,
            client_stacks=tuple(dict.fromkeys(each.stack for each in self.stacks_used)),
            client_protocols=tuple(sorted({each.http for each in self.stacks_used})),
        )

    def _add_disruption(self, event: h.Disrupted) -> None:
        if event.operation is None or event.how not in ("refused", "retired"):
            self._unclaimed[event.device].append(event)
        elif not (known := self.operations[event.operation]).ends_shown:
            known.note_disruption(event)

    def _claim_disruptions(self, known: OperationRecord, attempt: h.Attempted) -> None:
        """Gives an operation what the gateway did to a request that its app was still waiting on.

        The gateway may go on serving one that the app has left, and to cut that does nothing. One
        that shows no operation is that of the first attempt to end which could have sent it.
        """
        left = []
        for event in self._unclaimed.pop(known.tap.device, ()):
            if event.operation in (None, attempt.operation) and attempt.started_at <= event.came_at:
                known.note_disruption(event)
            else:
                left.append(event)
        if left:
            self._unclaimed[known.tap.device] = left

    def _add_answer(self, operation: OperationRecord, answer: h.SubmitAnswered) -> None:
        operation.answers.append(answer)
        if answer.echoed:
            operation.repeats_echo |= answer.job in self._echoed
            self._echoed.add(answer.job)

    def _add_of_real_app(self, event: h.Event) -> None:
        """Keeps with its request what a run keeps with its operation, which is not yet known."""
        match event:
            case h.RequestSent():
                self.app_requests[event.operation] = RequestRecord(event, event.job)
                self.requests.append(h.RequestSeen(event.at, 0, event.method, event.path))
            case _ if isinstance(event, RequestEvent):
                self.app_requests[event.operation or ""].add(event)
                if isinstance(event, h.AnswerDiscarded):
                    self.discarded.append(event)
            case h.Disrupted():
                if event.operation and event.fault is not None:
                    request = self.app_requests[event.operation]
                    job = self.jobs.get(request.job or "")
                    awaits_end = event.how == "retired" and job is not None and not job.fetches
                    if awaits_end or (request.over is None and request.sent.route != "other"):
                        request.touched_by.add(event.fault)
            case h.JobCreated():
                self.jobs[event.job] = JobRecord(event.job, event.at, elsewhere=event.elsewhere)
            case h.EndFetched():
                self.jobs[event.job].fetches.append(event)
            case h.NewsUnread():
                self.jobs[event.job].unread_at = event.at
            case h.JobUnended():
                self.jobs[event.job].unended = event
            case _:
                self._add(event)

    def _infer_operations(self) -> None:
        requests = self.app_requests.values()
        for request in (each for each in requests if each.job is not None):
            if request.job not in self.jobs:
                raise h.HistoryError(f"{request.sent} refers to a job that never began")
            self.jobs[request.job].requests.append(request)
        submits = (each for each in requests if each.sent.route == "submit")
        cut_off = self.under(0, lambda fault: fault.cuts_off)
        for tries in join_retries(submits, lambda job: self.jobs[job].fetched_at, cut_off):
            first = tries[0].sent
            operation = OperationRecord(h.Tapped(first.at, 0, first.operation), 0, tries=tries)
            self.operations[first.operation] = operation
            operation.jobs = [self.jobs[job] for job in dict.fromkeys(t.job for t in tries) if job]
            operation.forwarded = sum(each.forwarded for each in tries)
            operation.touched_by.update(*(each.touched_by for each in tries))
            for answer in filter(None, (each.answer for each in tries)):
                self._add_answer(operation, answer)
        followers = {job.id: each for each in self.operations.values() for job in each.jobs}
        for request in (each for each in requests if each.sent.route != "submit"):
            if request.job in followers:
                followers[request.job].touched_by |= request.touched_by
            elif request.sent.route == "socket":
                self.touched_sockets |= request.touched_by
        if unmade := self.jobs.keys() - followers:
            raise h.HistoryError(f"no submit made its job {min(unmade)}")
