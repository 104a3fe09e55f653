"""What the gateway learns from a target's answers: jobs, their ends, logins and rate limits."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast
from urllib.parse import unquote

import msgspec

from chaoslab.gateway import ABOUT_HEADER, OPERATION_HEADER
from chaoslab.gateway.observer import SubmitObserver
from chaoslab.gateway.upstream import ResponseObserver
from chaoslab.runtime.recorder import Recorder
from chaoslab.systems.target.job_tracker import JobTracker
from chaoslab.systems.target.session import Session
from chaoslab.systems.target.stream_witness import StreamWitness, Told
from chaoslab.target_file.account import StepAnswer, TargetAccount
from chaoslab.target_file.api import is_made_from
from chaoslab.target_file.matcher import ParsedRequest, RouteMatcher
from chaoslab_clients.api import JobHandle, Route
from chaoslab_clients.http.content_encoding import Decoder
from chaoslab_clients.http.events import Headers, RequestHead, ResponseHead
from chaoslab_clients.http.messages import Request, Response, SetupFailed, Unreadable
from chaoslab_clients.http.sse import ServerEvent
from chaoslab_reports.history import events as h


class TargetObserver(SubmitObserver):
    """The observer of a target's answers.

    It keeps a copy of each device's account, so that the lab asks about a job as its owner without
    logging in. Only a count of executions can find the job of a submit whose answer nobody read.
    """

    def __init__(
        self,
        session: Session,
        salt: str,
        origin_of: Callable[[RequestHead], str],
        recorder: Recorder,
        tracker: JobTracker,
    ) -> None:
        super().__init__(
            session.api, origin_of, recorder, hides_aborts=not session.target.executions
        )
        self.session, self.now = session, recorder.now
        self._salt, self._tracker = salt, tracker
        self._matcher = RouteMatcher(session.target)
        self._accounts: dict[int, TargetAccount] = {}

    def __call__(self, device: int, request: RequestHead, body: bytes) -> ResponseObserver:
        account, is_submit = self._account_of(device), OPERATION_HEADER in request.headers
        asked = Request(
            request.method, self._origin_of(request), request.target, is_question=not is_submit
        )

        def heard(head: ResponseHead) -> None:
            response = Response(asked, head.status, head.headers)
            account.heard(response)
            if head.status >= 400 and self.session.heed(response):
                self._recorder.add(h.RateLimited(self.now(), device))

        inner: ResponseObserver | None = super().__call__(device, request, body)
        kind, which = _about(request)
        if kind == "setup":
            inner = _SetupObserver(account, int(which), asked, self._tracker)
        elif told := self._tracker.told_of(which):
            inner = StreamWitness(self.session.api, cast(Route, kind), asked, self.now)
            inner.tell(told)
        return _HeadObserver(inner, heard)

    def operation_of(self, device: int, request: RequestHead) -> str | None:
        kind, job = _about(request)
        if kind == "setup":
            return None
        return self._operations[device].get(job) or super().operation_of(device, request)

    def streamed(self, operation: str, head: Response, job: JobHandle | str) -> Told | None:
        """Records the job that a submit's stream has named, or else why it named none."""
        event = h.SubmitAnswered(self.now(), operation, head.status)
        if isinstance(job, str):
            self._record(msgspec.structs.replace(event, problem=job))
            return None
        self._record(self._made(event, head, job))
        return self._tracker.told_of(job.id)

    def _account_of(self, device: int) -> TargetAccount:
        if device not in self._accounts:
            self._accounts[device] = TargetAccount(self.session.target, self._salt, device)
        return self._accounts[device]

    def _collector(self, operation: str, request: Request) -> ResponseObserver:
        if self.session.api.submit_streams:
            return _StreamingSubmit(self, operation, request)
        return super()._collector(operation, request)

    def _forwarded(self, operation: str, request: RequestHead, body: bytes) -> Request:
        self._recorder.add(h.SubmitForwarded(self.now(), operation))
        self._tracker.submit_seen(operation, self._account_of(self._devices[operation]))
        forwarded = super()._forwarded(operation, request, body)
        name = self.session.api.name_of(operation)
        return replace(forwarded, headers=request.headers, body=body, operation=name)

    def _accepted(self, event: h.SubmitAnswered, response: Response) -> h.SubmitAnswered:
        return self._made(event, response, self.session.api.read_job(response))

    def _made(self, event: h.SubmitAnswered, head: Response, job: JobHandle) -> h.SubmitAnswered:
        # A cookie may tie each job to its own replica, so it is those of this very exchange.
        account = self._account_of(self._devices[event.operation])
        owner = account.copied(head.request.headers.get("cookie", ""))
        owner.heard(head)
        self._tracker.job_seen(event.operation, job, owner)
        echoed = self.session.api.is_echo(job, head.request) or self._echoes_key(job, head.request)
        return msgspec.structs.replace(event, job=job.id, echoed=echoed)

    def _echoes_key(self, job: JobHandle, submit: Request) -> bool:
        """Whether the ID is made from a key of any form, as a user's client may send."""
        head = RequestHead(0, submit.method, submit.target, Headers.of(submit.headers))
        key = self._matcher.key(ParsedRequest.of(head), submit.body)
        return key is not None and is_made_from(job.id, key)


def _about(request: RequestHead) -> tuple[str, str]:
    kind, _, which = request.headers.get(ABOUT_HEADER, "").partition(" ")
    return kind, unquote(which)


class _StreamingSubmit(StreamWitness):
    """The observer of a submit whose answer is the job's stream."""

    def __init__(self, observer: TargetObserver, operation: str, request: Request) -> None:
        super().__init__(observer.session.api, "events", request, observer.now)
        self._observer, self._operation = observer, operation
        self._is_recorded = False

    @property
    def outlives_device(self) -> bool:
        # Once the job is known the server must see the app leave, which may cancel the job.
        return self._observer.hides_aborts and not self._is_recorded

    def abandoned(self) -> None:
        super().abandoned()
        if not self._is_recorded:
            self._observer.abandoned(self._operation)

    def began(self, head: ResponseHead) -> None:
        super().began(head)
        if not self._api.is_answer("submit", head.status):
            self._gave_up("")
        elif self._read is None:
            self._gave_up("the answer is not a stream of the kind that [events] describes")
        else:
            try:
                self._look_for_job(None)
            except Unreadable as problem:
                self._gave_up(str(problem))

    def ended(self) -> None:
        super().ended()
        self._gave_up("the stream ended before any event had named the job")

    def _gave_up(self, problem: str) -> None:
        if not self._is_recorded:
            self._is_recorded = True
            self._observer.streamed(self._operation, self._head, problem)

    def _take_event(self, event: ServerEvent) -> None:
        if not self._is_recorded:
            self._look_for_job(event)
        super()._take_event(event)

    def _look_for_job(self, event: ServerEvent | None) -> None:
        if job := self._api.find_job(self._head, event):
            self._is_recorded = True
            if told := self._observer.streamed(self._operation, self._head, job):
                self.tell(told)


class _SetupObserver:
    """Takes what a device's set-up step captures into the gateway's copy of its account."""

    outlives_device = False

    def __init__(
        self, account: TargetAccount, step: int, request: Request, tracker: JobTracker
    ) -> None:
        self._account, self._step, self._request, self._tracker = account, step, request, tracker

    def abandoned(self) -> None:
        """Does nothing, since the device will begin again."""

    def broke(self) -> None:
        """Likewise."""

    def began(self, head: ResponseHead) -> None:
        self._answer = StepAnswer(Response(self._request, head.status, head.headers))
        self._decoder = Decoder(head.headers)

    def continued(self, data: bytes) -> None:
        answer = self._answer
        try:
            for part in self._decoder.parts(data) if data else [b""]:
                if not answer.is_whole:
                    answer.add(part)
                    if answer.is_whole:
                        self._account.take(self._step, answer)
        except Unreadable as problem:
            answer.is_whole = True
            if isinstance(problem, SetupFailed) and answer.head.status < 429:
                # The lab's many logins may be why, and they are not what it set out to test.
                reason = self._tracker.session.target.redact.excerpt(str(problem))
                self._tracker.doubt(f"a device could not be set up: {reason}", "delay")

    def ended(self) -> None:
        self.continued(b"")


class _HeadObserver:
    """Looks at every response's head, and passes all on to any observer of its own."""

    def __init__(
        self, inner: ResponseObserver | None, on_head: Callable[[ResponseHead], None]
    ) -> None:
        self._inner = inner
        self._on_head = on_head

    @property
    def outlives_device(self) -> bool:
        return self._inner is not None and self._inner.outlives_device

    def began(self, head: ResponseHead) -> None:
        self._on_head(head)
        if self._inner:
            self._inner.began(head)

    def continued(self, data: bytes) -> None:
        if self._inner and data:
            self._inner.continued(data)

    def ended(self) -> None:
        if self._inner:
            self._inner.ended()

    def abandoned(self) -> None:
        if self._inner:
            self._inner.abandoned()

    def broke(self) -> None:
        if self._inner:
            self._inner.broke()
