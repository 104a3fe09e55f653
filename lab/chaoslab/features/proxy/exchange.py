"""One request of the app's: what it sent, what the target made of it, and what came back."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from chaoslab.features.proxy.anonymise import SubmitBody
from chaoslab.features.proxy.system import ProxiedTarget, WatchedJob
from chaoslab.interfaces import Device
from chaoslab.target_file.matcher import ParsedRequest, has_word, is_echo
from chaoslab_clients.api import JobUpdate, Route
from chaoslab_clients.http.content_encoding import Decoder, WholeBody
from chaoslab_clients.http.events import RequestHead, ResponseHead
from chaoslab_clients.http.messages import Request, Response, Unreadable, is_event_stream
from chaoslab_clients.http.sse import EventParser, SseParser
from chaoslab_clients.stacks import HttpVersion
from chaoslab_reports.history import events as h
from chaoslab_reports.render.reports.proxy import what_the_app_got


class AppExchange:
    """Records one request. It is an operation of its own, since retries are joined afterwards."""

    def __init__(
        self,
        operation: str,
        head: RequestHead,
        device: Device,
        system: ProxiedTarget,
        *,
        http: HttpVersion,
        connection: int,
    ) -> None:
        self.operation = operation
        self.reaches_portal = False  # so its answer is not the target's, and has no news to read
        self.inspector: ResponseInspector | None = None
        self._device, self._system = device, system
        self._now, self._record = system.recorder.now, system.recorder.add
        self._parsed = parsed = ParsedRequest.of(head)
        self._request = Request(parsed.method, system.target.origin, head.target)
        self._status: int | None = None  # the one that reached the app
        self.received_bytes = 0  # of the answer's body, by the app
        self.ending: h.RequestEnding | None = None
        self._is_whole = self._on_dead_connection = False
        self._body: SubmitBody | None = None
        self._key: str | None = None
        self._sent = b""  # the start of a submit's body, until the target has answered
        self._unaccepted: tuple[int, WatchedJob] | None = None  # the target's answer to a submit
        route: h.RequestRoute = "other"
        job = key = None
        if system.routes.is_submit(parsed):
            route, self._body = "submit", SubmitBody(parsed)
            key = system.anonymiser.key_number(system.routes.key(parsed, b""))
        elif followed := system.followed_by(parsed):
            route, job = followed[0]
        self.route: str = route
        self._at, self._path = self._now(), system.anonymiser.path(parsed)
        name = job.name if job else None
        self._record(
            h.RequestSent(
                self._at, operation, parsed.method, self._path, route, name, http, connection
            )
        )
        if key:
            self._record(h.SubmitRead(self._at, operation, key))
        device.reach("request", self._at)
        if route == "submit":
            device.reach("tap", self._at)

    @property
    def is_open(self) -> bool:
        """Whether the app is waiting on it for a job, or for news of one."""
        return not self.ending and self.route != "other"

    @property
    def outlives_app(self) -> bool:
        """Whether the app gave it up only once it had sent it all, so that it may still act."""
        return self._is_whole and self.ending == "abandoned"

    @property
    def _line(self) -> str:
        return f"{self._parsed.method} {self._system.anonymiser.short_path(self._path)}"

    def sent(self, data: bytes) -> None:
        if self._body:
            self._body.add(data)

    def sent_all(self) -> None:
        system, detail = self._system, ""
        body, self._body, self._is_whole = self._body, None, True
        if body:
            self._sent = bytes(body.start)
            self._key = system.routes.key(self._parsed, self._sent)
            key = system.anonymiser.key_number(self._key)
            number = system.anonymiser.body_number(body.fingerprint(self._key))
            self._record(h.SubmitRead(self._now(), self.operation, key, number))
            detail = f"  (submit, {f'key {key}' if key else 'no key'})"
        if self.route != "other":
            system.say("request", f"> {self._line}{detail}")

    def met_dead_connection(self) -> None:
        """Notes that it has not reached the gateway, and that its connection can take nothing."""
        if not (self._on_dead_connection or self.ending):
            self._on_dead_connection = True
            self._record(h.SentOnDeadConnection(self._now(), self.operation))
            self._system.say("warning", f"! {self._line}  was sent on a dead connection")

    def answer_began(self, head: ResponseHead) -> "ResponseInspector | None":
        """Notes that the head of its answer has reached the app."""
        self._status = head.status
        self._record(h.AnswerBegan(self._now(), self.operation, head.status, self.reaches_portal))
        if self.reaches_portal:
            return None
        self.inspector = ResponseInspector(self._parsed, head, self._system)
        job_id = self._system.target.submit.job_id
        if job_id and not job_id.reads_body:
            self._accepted()
        return self.inspector

    def over(self, ending: h.RequestEnding) -> None:
        self.ending = ending
        if ending == "answered" and self.inspector:
            self.inspector.ended()
            self._accepted()
        ok = ending != "cut"
        self._record(h.Attempted(self._now(), self.operation, self.route, self._at, ending, ok))
        text = f"< {self._line}  {what_the_app_got(self._status, ending, self.reaches_portal)}"
        self._system.say("request" if ok and (self._status or 500) < 500 else "warning", text)

    def forwarded(self) -> "_UpstreamObserver":
        """Notes that the gateway is passing it on to the target."""
        if self.route == "submit":
            self._system.awaited_submits.add(self.operation)
            self._record(h.SubmitForwarded(self._now(), self.operation))
        return _UpstreamObserver(self)

    def undelivered(self) -> None:
        if self.route == "submit":
            self._system.awaited_submits.discard(self.operation)
            self._record(h.SubmitUndelivered(self._now(), self.operation))

    def target_refused(self, head: ResponseHead) -> None:
        """Notes that the target refused the request.

        If that is a rate limit, the proxy's own questions may have used it up.
        """
        if self._system.session.heed(Response(self._request, head.status, head.headers)):
            self._record(h.RateLimited(self._now(), self._device.index, self.operation))

    def target_answered(self, head: ResponseHead, body: WholeBody) -> None:
        """Takes the target's whole answer to a submit, whether or not the app will get it."""
        system, api = self._system, self._system.session.api
        system.awaited_submits.discard(self.operation)
        sent, self._sent = self._sent, b""
        answer = h.SubmitAnswered(self._now(), self.operation, head.status)
        try:
            if api.is_answer("submit", head.status):
                response = Response(self._request, head.status, head.headers, body.content())
                job = api.read_job(response)
                echoed = is_echo(job.id, self._key, self._parsed, sent)
                watched = system.watch(job, self.operation, self._parsed, echoed, response)
                self._unaccepted = head.status, watched
                answer = h.SubmitAnswered(
                    self._now(), self.operation, head.status, watched.name, watched.echoed
                )
        except Unreadable:
            system.doubt(
                "a submit's answer had no job that `job_id` and each `url` in the target file "
                "could read"
            )
        self._record(answer)

    def _accepted(self) -> None:
        if self._unaccepted and self._unaccepted[0] == self._status:
            now, job = self._now(), self._unaccepted[1]
            self._unaccepted = None
            self._record(h.Accepted(now, self.operation, job.name))
            self._device.reach("accepted", now)


class _UpstreamObserver:
    """Sees the target's answer at the gateway. Only a submit's is read whole."""

    def __init__(self, exchange: AppExchange) -> None:
        self._exchange = exchange
        # A submit's answer is read even if the app has gone, since nothing else names the job.
        self.outlives_device = self._is_submit = exchange.route == "submit"

    def abandoned(self) -> None:
        """Does nothing, since the exchange hears of that from the app's side."""

    def broke(self) -> None:
        """Likewise."""

    def began(self, head: ResponseHead) -> None:
        self._head, self._body = head, WholeBody(Decoder(head.headers))
        if head.status >= 400:
            self._exchange.target_refused(head)

    def continued(self, data: bytes) -> None:
        if self._is_submit:
            self._body.add(data)

    def ended(self) -> None:
        if self._is_submit:
            self._exchange.target_answered(self._head, self._body)


class ResponseInspector:
    """Reads one answer that is reaching the app, for the end of a job.

    What it cannot read is never taken for silence: the job's result is then unknown.
    """

    def __init__(self, request: ParsedRequest, head: ResponseHead, system: ProxiedTarget) -> None:
        self._request, self._system, self._api = request, system, system.session.api
        self._subscribed: list[WatchedJob] = []
        self._status, kind = head.status, head.headers.get("content-type", "").lower()
        self._is_json = "json" in kind
        asked = Request(request.method, system.target.origin, "/")
        self._response = Response(asked, head.status, head.headers)
        self._events = self._parser()
        plain = ("events",) if self._events else ("status", "poll")
        self._fitting = ("socket",) if head.status == 101 else plain
        self._find_routes()
        self._decoder, self._body = Decoder(head.headers), WholeBody(Decoder(head.headers))
        self._read_response(b"", by_head=True)

    def continued(self, data: bytes) -> None:
        self._unread_if_undescribed()
        if self._events is None:
            if self._routes or self._is_json:
                self._body.add(data)
            return
        self._read_events(self._events, self._decoder.parts(data))

    def _read_events(self, parser: EventParser, parts: Iterable[bytes]) -> None:
        try:
            for part in parts:
                for event in parser.feed(part):
                    self._take(partial(self._api.read_event, event), f"{event.name} {event.data}")
        except Unreadable:
            self._events = self._parser()
            self.unreadable()

    def ended(self) -> None:
        self._unread_if_undescribed()
        if self._status in (301, 302, 303, 307, 308):
            self.unreadable()  # the end may be wherever it leads
        if self._events is None:
            try:
                self._read_response(self._body.content(), by_head=False)
            except Unreadable:
                self.unreadable()
            return
        self._read_events(self._events, [b""])
        spec = self._system.target.routes.get("events")
        if spec and spec.ends_by_closing:
            self.unreadable()  # the app may take that for the end, or go on to ask

    def message(self, text: str) -> None:
        self._unread_if_undescribed()
        self._take(partial(self._api.read_message, text), text)

    def app_said(self, text: str) -> None:
        self._subscribed += [
            each for each in self._system.named_in(text) if each not in self._subscribed
        ]

    def unreadable(self) -> None:
        for job in [*(job for _, job in self._routes if job), *self._subscribed]:
            job.note_unread()

    def _parser(self) -> EventParser | None:
        if is_event_stream(self._response):
            return SseParser()
        spec, followed = self._system.target.routes.get("events"), self._system.followed_by
        is_lines = spec and spec.format != "sse" and self._status == 200
        if is_lines and "events" in dict(followed(self._request)):
            return self._api.parser(self._response)
        return None

    def _find_routes(self) -> None:
        routes = self._system.followed_by(self._request)
        self._routes = [pair for pair in routes if pair[0] in self._fitting]

    def _read_response(self, body: bytes, *, by_head: bool) -> None:
        response = replace(self._response, body=body)
        for route, job in self._routes:
            follow = self._system.target.routes[route]
            ready = route in ("status", "poll") and by_head != follow.state.reads_body
            if job and ready and self._api.is_answer(route, response.status):
                try:
                    if route == "poll":
                        self._note(job, route, self._api.read_long_poll(response))
                    else:
                        self._note(job, route, [self._api.read_status(response)])
                except Unreadable:
                    job.note_unread()
        if self._status < 300:
            self._glance(body.decode(errors="replace"))

    def _take(self, read: Callable[[], JobUpdate | None], text: str) -> None:
        if not self._routes:
            self._find_routes()  # an app that names its own jobs may subscribe before it submits
        try:
            update = read() if self._routes else None
        except Unreadable:
            update = None
        for route, job in self._routes if update and update.end else ():
            # One socket may carry news of several jobs.
            about = [job] if job else self._system.named_in(text) or self._subscribed
            if len(about) == 1:
                self._note(about[0], route, [update])
            else:
                self.unreadable()
        self._glance(text)

    def _note(self, job: WatchedJob, route: Route, updates: Iterable[JobUpdate | None]) -> None:
        for update in updates:
            if update and update.end:
                job.note_fetched(update.end, route)

    def _glance(self, text: str) -> None:
        """Looks for an end in a shape that the file does not describe, such as a list of jobs."""
        follows = self._system.target.routes.values()
        ends = (end for follow in follows for end in (*follow.succeeded, *follow.failed))
        if any(has_word(text, end) for end in ends):
            named = self._system.named_in(text)
            own = [job for _, job in self._routes if job]
            for job in own or named or self._subscribed:
                job.note_unread()

    def _unread_if_undescribed(self) -> None:
        request = self._request
        if not self._routes and self._status < 400 and request.method != "OPTIONS":
            for job in self._system.named_in(" ".join([request.path, *request.query.values()])):
                job.note_unread()
