"""The proxied target as the `System` of a run: its gateway, and the jobs that the app has made."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Literal
from urllib.parse import parse_qsl, unquote

import trio

from chaoslab.config.times import write_time
from chaoslab.features.proxy.anonymise import Anonymiser
from chaoslab.gateway.gateway import Gateway
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.gateway.upstream import Upstream
from chaoslab.interfaces import System
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.streams import Inbox
from chaoslab.systems.target.network import Balancer
from chaoslab.systems.target.session import POLL_S, Session, TargetError
from chaoslab.systems.target.status_poller import StatusPoller, StatusReading
from chaoslab.target_file.matcher import ParsedRequest, RouteMatcher, has_word
from chaoslab.target_file.model import Target
from chaoslab_clients.api import JobHandle, Route
from chaoslab_clients.http.messages import Response, split_url
from chaoslab_reports.checker.missed import ROUTE_NAMES
from chaoslab_reports.history import events as h

# Tells the person at the terminal what is happening.
LineKind = Literal["request", "job", "good", "fault", "warning", "harm", "note"]
Say = Callable[[LineKind, str], None]

_SLOW_POLL_S = 2.0
_LAST_QUESTIONS_S, _LAST_ANSWERS_S = 3.0, 1.0


class ProxiedTarget(System):
    """Someone else's API, which a real app uses. The lab asks it only how the app's jobs end."""

    def __init__(
        self,
        target: Target,
        settings: GatewaySettings,
        scheduler: Scheduler,
        recorder: Recorder,
        say: Say,
    ) -> None:
        self.target, self.recorder, self.say = target, recorder, say
        self.routes, self.balancer = RouteMatcher(target), Balancer(target)
        self.anonymiser = Anonymiser(target.redact)
        self.jobs: dict[str, WatchedJob] = {}  # by their real IDs, which are never stored
        self.awaited_submits: set[str] = set()  # sent on to the target, and not yet answered
        self._doubts: set[str] = set()
        # Each connection brings an upstream of its own. The gateway records only what faults do:
        # its paths hold secrets, and the device also sees the requests that never get this far.
        nowhere = Upstream(lambda device, head, sink: Inbox(), lambda device, head, body: None)
        self.gateway = Gateway(settings, nowhere, scheduler, Recorder(recorder.now, self._keep))

    def _keep(self, event: h.Event) -> None:
        if isinstance(event, h.Disrupted):
            self.recorder.add(event)

    async def start(self, nursery: trio.Nursery) -> None:
        self.nursery = nursery  # for pollers, and for connections that outlive the app's
        self.session = Session(self.target)
        nursery.start_soon(self._keep_session)

    def doubt(self, reason: str) -> None:
        if reason not in self._doubts:
            self._doubts.add(reason)
            self.recorder.add(h.Doubted(self.recorder.now(), reason, "nothing"))
            self.say("warning", reason)

    def watch(
        self, job: JobHandle, operation: str, submit: ParsedRequest, echoed: bool, answer: Response
    ) -> "WatchedJob":
        """Takes the job that a submit was answered with. A new one is recorded and polled."""
        if job.id not in self.jobs:
            name = self.anonymiser.job_name(job.id, submit)
            session = self.session
            if "set-cookie" in answer.headers:  # which may tie the job to one replica
                session = session.for_account(session.api.account.copied())
                session.api.account.heard(answer)
            self.jobs[job.id] = new = WatchedJob(self, session, job, name, echoed)
            away = any(not link.startswith(self.target.origin + "/") for link in job.links.values())
            self.recorder.add(h.JobCreated(new.created_at, operation, name, elsewhere=away))
            self.say("job", f"job {name} was made")
            self.nursery.start_soon(new.poll)
        return self.jobs[job.id]

    def followed_by(self, request: ParsedRequest) -> list[tuple[Route, "WatchedJob | None"]]:
        """Each route and job that it could follow. None is a WebSocket that names its job later."""
        found: list[tuple[Route, WatchedJob | None]] = [
            (route, self.jobs[job] if job else None)
            for route, job in self.routes.follows(request)
            if job in self.jobs or (job is None and route == "socket")
        ]
        linked = [route for route, follow in self.target.routes.items() if follow.url]
        for route in (each for each in linked if self.target.routes[each].method == request.method):
            for each in self.jobs.values():
                path, _, query = split_url(each.job.links[route])[1].partition("?")
                if unquote(path) == request.path and set(parse_qsl(query)) <= request.query.items():
                    found.append((route, each))
        return found

    def named_in(self, text: str) -> list["WatchedJob"]:
        return [watched for job, watched in self.jobs.items() if has_word(text, job)]

    async def ask_once_more(self, submits_on_their_way: Callable[[], int]) -> None:
        """Asks about each unended job, and waits for submits that may yet make duplicates."""
        with trio.move_on_after(_LAST_QUESTIONS_S):
            async with trio.open_nursery() as nursery:
                for job in (each for each in self.jobs.values() if not each.end):
                    nursery.start_soon(job.ask)
            with trio.move_on_after(_LAST_ANSWERS_S):
                while self.awaited_submits or submits_on_their_way():  # noqa: ASYNC110
                    await trio.sleep(0.05)

    def latest(self) -> Iterator[h.Event]:
        """The events that change with every question or chunk, of which only the last is stored."""
        for job in self.jobs.values():
            if job.unread_at is not None:
                yield h.NewsUnread(job.unread_at, job.name)
            if not job.end:
                at = round(job.running_at, 6)
                yield h.JobUnended(self.recorder.now(), job.name, at, job.overdue, job.trouble)

    def record_end(self) -> None:
        for event in self.latest():
            self.recorder.add(event)

    async def _keep_session(self) -> None:
        with closing(self.session):
            await trio.sleep_forever()


class WatchedJob(StatusPoller):
    """One of the app's jobs: its end by the status route, and what the app has got of that."""

    def __init__(
        self, system: ProxiedTarget, session: Session, job: JobHandle, name: str, echoed: bool
    ) -> None:
        super().__init__(session, job, system.recorder.now)
        self.name = name
        self.echoed = echoed  # its ID comes from the submit, so a second job would have it too
        self.created_at = self.running_at = system.recorder.now()
        self.fetched_at: dict[h.EndState | None, float] = {}
        self.unread_at: float | None = None
        self.overdue = False
        self.trouble = ""  # why its status route gives no end
        self._system = system

    @property
    def waited(self) -> float:
        """The most time that its end has taken to reach the app."""
        now = self._system.recorder.now()
        return self.fetched_at.get(self.end, now) - self.ended_at if self.end else -math.inf

    def note_fetched(self, state: h.EndState, route: Route) -> None:
        system = self._system
        if state not in self.fetched_at:
            self.fetched_at[state] = now = system.recorder.now()
            system.recorder.add(h.EndFetched(now, self.name, state, route))
            how = ROUTE_NAMES[route]
            system.say("good", f'the app got "{state}" for job {self.name} through {how}')

    def note_unread(self) -> None:
        if not self.fetched_at:
            self.unread_at = self._system.recorder.now()

    def learn(self, reading: StatusReading) -> None:
        if self.end:
            return
        super().learn(reading)
        system, trouble = self._system, ""
        if reading.end:
            running_at = round(self.running_at, 6)
            system.recorder.add(h.JobEnded(self.ended_at, self.name, reading.end, running_at))
            kind: LineKind = "warning" if reading.end == "failed" else "job"
            system.say(kind, f"job {self.name} has {reading.end} on the target")
        elif reading.problem:
            trouble = _without_the_body(reading.problem)
        elif self.running_at - self.created_at > system.target.job_timeout:
            self.overdue = True
            limit = write_time(system.target.job_timeout)
            trouble = f"it had not ended after {limit} (`job_timeout`)"
            if not any(job.end for job in system.jobs.values()):
                trouble += "; check `succeeded` and `failed` in [status]"
        if trouble and trouble != self.trouble:
            system.say("warning", f"job {self.name}: {trouble}")
        self.trouble = trouble

    def pause(self) -> float:
        return _SLOW_POLL_S if self.trouble else POLL_S


def _without_the_body(error: TargetError) -> str:
    if error.status is None:
        return "its status route could not be asked"
    if error.status == 429:
        return "its status route told the proxy to slow down, for longer than `job_timeout`"
    if error.status >= 500:
        return f"its status route answered the proxy with {error.status}"
    if error.status < 300:
        return "`state` in [status] could not be read from its status route"
    return (
        f"its status route answered the proxy with {error.status}; check [status], and that "
        "[headers] may read the app's jobs"
    )
