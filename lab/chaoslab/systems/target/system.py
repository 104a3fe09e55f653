"""A target as the `System` of a run: its gateway, and all that the lab learns of its jobs."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from functools import partial

import msgspec
import trio

from chaoslab.faults.record import SERVER
from chaoslab.gateway.gateway import Gateway
from chaoslab.gateway.upstream import Upstream
from chaoslab.interfaces import System
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.sockets import dial_with
from chaoslab.runtime.streams import Sink
from chaoslab.systems.target.app import AppDeployment, running_app
from chaoslab.systems.target.controls import ControlJobs
from chaoslab.systems.target.deployment import Deployment, deployment_of
from chaoslab.systems.target.job_tracker import JobTracker
from chaoslab.systems.target.network import Balancer, open_stream
from chaoslab.systems.target.observer import TargetObserver
from chaoslab.systems.target.session import Session
from chaoslab.target_file.model import Target
from chaoslab.target_file.redactor import Redactor
from chaoslab_clients.http.events import RequestHead
from chaoslab_reports.checker.causes import UNOBSERVED
from chaoslab_reports.history import events as h
from chaoslab_reports.history.index import HistoryIndex

_MOST_RESPONSE_BYTES = 2 << 20


class TargetSystem(System):
    """Someone else's API, which the lab can only ask. `say` tells the user why it is waiting."""

    server: Deployment | AppDeployment | None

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
        self.server = running_app() if spec.target.app else deployment_of(spec.target)
        self._session = Session(spec.target, spec.salt, controls.pace)
        self._new_tracker = partial(
            JobTracker, self._session, recorder, controls, spec.preflight, say
        )

    async def start(self, nursery: trio.Nursery) -> None:
        self._tracker = tracker = self._new_tracker(
            nursery, _longest_pause(self._spec), bool(self._spec.client)
        )
        origin_of, balancer = partial(_origin_of, self._target), Balancer(self._target)

        def dial(device: int, request: RequestHead, incoming: Sink) -> Sink:
            replica = balancer.replica_for(device, request)
            if isinstance(self.server, AppDeployment):
                return self.server.dial(replica, incoming)
            connect = partial(open_stream, self._target, origin_of(request), replica)
            return dial_with(nursery, connect, incoming, unreachable)

        def unreachable(error: OSError) -> None:
            tracker.doubt(f"the gateway could not reach the target: {error}", "delay")

        too_large = partial(
            tracker.doubt, "the gateway cut a response that was over 2 MiB", "delay"
        )
        observer = TargetObserver(
            self._session, self._spec.salt, origin_of, self._recorder, tracker
        )
        upstream = Upstream(
            dial,
            observer,
            balancer.reuse_within,
            _MOST_RESPONSE_BYTES,
            too_large,
            operation_of=observer.operation_of,
        )
        self.gateway = Gateway(self._spec.scenario.proxy, upstream, self._scheduler, self._recorder)

    def slowed(self, delay: float, write_delay: float) -> AbstractContextManager[None]:
        slowed = self.server.slowed if isinstance(self.server, AppDeployment) else super().slowed
        return slowed(delay, write_delay)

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


def _longest_pause(spec: RunSpec) -> float:
    """How seldom the lab may ask about a job that is not yet due.

    Its questions are most of what an app's run costs. A run that only asks whether apps recover
    from its faults can do with dating an early end to a tenth of its patience.
    """
    is_about_recovery = spec.target and spec.target.app and spec.scenario.patience_after_faults
    return spec.scenario.patience / 10 if is_about_recovery else 0.0


def _origin_of(target: Target, request: RequestHead) -> str:
    host = request.headers["host"]
    return next((each for each in target.origins if each.endswith(f"://{host}")), target.origin)


def _limitations(target: Target) -> tuple[tuple[str, str], ...]:
    """What a run against a target cannot know, as assumptions for the report."""
    counted = "the job IDs that the gateway saw for each operation, lost responses included"
    asked = "status" in target.routes
    seen = "what its streams told the gateway" + ", and its log" * target.logs_ends
    return (
        *([] if asked else [("Jobs' ends", f"{seen}; the lab asked nothing of its own")]),
        ("Target", f"{target.argument}; it decides how long jobs take, and which fail"),
        (
            "Duplicates",
            "not counted, since the target's file says that repeats are harmless"
            if target.submit.harmless_repeats
            else f"{counted}, or its count of executions if that is higher"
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
    if isinstance(event, h.Logged):
        return msgspec.structs.replace(event, text=redact(event.text))
    job = getattr(event, "job", None)
    return msgspec.structs.replace(event, job=redact.job_name(job)) if job else event
