"""A target as the `System` of a run: its gateway, and all that the lab learns of its jobs."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

import msgspec
import trio

from chaoslab.faults.record import SERVER
from chaoslab.gateway.gateway import Gateway
from chaoslab.gateway.observer import SubmitObserver
from chaoslab.gateway.upstream import ResponseObserver, Upstream
from chaoslab.interfaces import System
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.sockets import dial_with
from chaoslab.runtime.streams import Sink
from chaoslab.systems.target.deployment import Deployment, deployment_of
from chaoslab.systems.target.job_tracker import ControlJobs, JobTracker
from chaoslab.systems.target.network import Balancer, open_stream
from chaoslab.systems.target.session import Session
from chaoslab.target_file.model import Target
from chaoslab.target_file.redactor import Redactor
from chaoslab_clients.http.events import RequestHead, ResponseHead
from chaoslab_clients.http.messages import Request, Response
from chaoslab_reports.checker.causes import UNOBSERVED
from chaoslab_reports.history import events as h
from chaoslab_reports.history.index import HistoryIndex

_MOST_RESPONSE_BYTES = 2 << 20


class TargetSystem(System):
    """Someone else's API, which the lab can only ask. `say` tells the user why it is waiting."""

    server: Deployment | None

    def __init__(
        self,
        spec: RunSpec,
        scheduler: Scheduler,
        recorder: Recorder,
        controls: ControlJobs,
        say: Callable[[str], None] = lambda news: None,
    ) -> None:
        assert spec.target is not None
        assert spec.preflight is not None
        self._spec, self._target = spec, spec.target
        self._scheduler, self._recorder = scheduler, recorder
        self.server = deployment_of(spec.target)
        self._session = Session(spec.target, spec.salt, controls.pace)
        self._new_tracker = partial(
            JobTracker, self._session, recorder, controls, spec.preflight, say
        )

    async def start(self, nursery: trio.Nursery) -> None:
        self._tracker = tracker = self._new_tracker(nursery)
        origin_of, balancer = partial(_origin_of, self._target), Balancer(self._target)

        def dial(device: int, request: RequestHead, incoming: Sink) -> Sink:
            replica = balancer.replica_for(device, request)
            connect = partial(open_stream, self._target, origin_of(request), replica)
            return dial_with(nursery, connect, incoming, unreachable)

        def unreachable(error: OSError) -> None:
            tracker.doubt(f"the gateway could not reach the target: {error}", "delay")

        too_large = partial(
            tracker.doubt, "the gateway cut a response that was over 2 MiB", "delay"
        )
        observer = _TargetObserver(self._session, origin_of, self._recorder, tracker)
        upstream = Upstream(
            dial,
            observer,
            balancer.reuse_within,
            _MOST_RESPONSE_BYTES,
            too_large,
            operation_of=observer.operation_of,
        )
        self.gateway = Gateway(self._spec.scenario.proxy, upstream, self._scheduler, self._recorder)

    async def complete(self, history: list[h.Event]) -> list[h.Event]:
        """The history of a run that is over, with what became of the jobs, and with no secret."""
        start, *events, end = history
        if self.server and any(f.type.hits is SERVER for f in self._spec.scenario.faults):
            await self.server.restore()
        with closing(self._session):
            found = await self._tracker.conclude(
                HistoryIndex(history), self._spec.scenario.network.rtt / 2
            )
        assert isinstance(start, h.RunStarted)
        start = msgspec.structs.replace(
            start,
            assumptions=start.assumptions + _limitations(self._target),
            end_precision_s=round(self._tracker.precision_s, 3),
        )
        events = sorted([*events, *found], key=lambda event: event.at)
        return [start, *(redacted(event, self._target.redact) for event in events), end]


def _origin_of(target: Target, request: RequestHead) -> str:
    host = request.headers["host"]
    return next((each for each in target.origins if each.endswith(f"://{host}")), target.origin)


class _TargetObserver(SubmitObserver):
    """The observer of a target's answers.

    Only a count of executions can find the job of a submit whose answer nobody read.
    """

    def __init__(
        self,
        session: Session,
        origin_of: Callable[[RequestHead], str],
        recorder: Recorder,
        tracker: JobTracker,
    ) -> None:
        super().__init__(
            session.api, origin_of, recorder, hides_aborts=not session.target.executions
        )
        self._session = session
        self._tracker = tracker

    def __call__(self, device: int, request: RequestHead, body: bytes) -> ResponseObserver:
        def heard(head: ResponseHead) -> None:
            response = Response(Request(request.method, "", ""), head.status, head.headers)
            if self._session.heed(response):
                self._recorder.add(h.RateLimited(self._recorder.now(), device))

        return _RateLimitObserver(super().__call__(device, request, body), heard)

    def _forwarded(self, operation: str, request: RequestHead, body: bytes) -> Request:
        self._recorder.add(h.SubmitForwarded(self._recorder.now(), operation))
        self._tracker.submit_seen(operation)
        forwarded = super()._forwarded(operation, request, body)
        return replace(forwarded, headers=request.headers, body=body)

    def _accepted(self, event: h.SubmitAnswered, response: Response) -> h.SubmitAnswered:
        api = self._session.api
        job = api.read_job(response)
        self._tracker.job_seen(event.operation, job)
        return msgspec.structs.replace(event, job=job.id, echoed=api.is_echo(job, response.request))


class _RateLimitObserver:
    """Looks out for a rate limit, and passes all on to the observer of a submit."""

    def __init__(
        self, submit: ResponseObserver | None, on_refusal: Callable[[ResponseHead], None]
    ) -> None:
        self._submit = submit
        self._on_refusal = on_refusal

    @property
    def outlives_device(self) -> bool:
        return self._submit is not None and self._submit.outlives_device

    def began(self, head: ResponseHead) -> None:
        if head.status >= 400:
            self._on_refusal(head)
        if self._submit:
            self._submit.began(head)

    def continued(self, data: bytes) -> None:
        if self._submit:
            self._submit.continued(data)

    def ended(self) -> None:
        if self._submit:
            self._submit.ended()

    def abandoned(self) -> None:
        if self._submit:
            self._submit.abandoned()


def _limitations(target: Target) -> tuple[tuple[str, str], ...]:
    """What a run against a target cannot know, as assumptions for the report."""
    counted = "the job IDs that the gateway saw for each operation, lost responses included"
    return (
        ("Target", f"{target.argument}; it decides how long jobs take, and which fail"),
        (
            "Duplicates",
            f"{counted}, or its count of executions if that is higher"
            if target.executions
            else f"{counted}; {UNOBSERVED}",
        ),
        (
            "Not known",
            "when progress was made, so there is no progress_seen; nor exactly when jobs ended",
        ),
    )


def redacted(event: h.Event, redact: Redactor) -> h.Event:
    """The event without secrets. Only these parts of a history come from the target or its file."""
    if isinstance(event, h.RequestSeen):
        return msgspec.structs.replace(event, path=redact.excerpt(event.path))
    if isinstance(event, h.SubmitAnswered) and event.problem:
        return msgspec.structs.replace(event, problem=redact.excerpt(event.problem))
    job = getattr(event, "job", None)
    return msgspec.structs.replace(event, job=redact.job_name(job)) if job else event
