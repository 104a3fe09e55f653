"""A connection of a user's client across the link, and the record of each request on it."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NoReturn
from urllib.parse import quote, unquote

from chaoslab.devices.client.api import ClientApi
from chaoslab.devices.client.attribution import Attribution, Claim, KnownOperation
from chaoslab.devices.process import AppProcess, LogEntry
from chaoslab.devices.traffic import TrafficReader
from chaoslab.errors import UsageError
from chaoslab.gateway import ABOUT_HEADER
from chaoslab.gateway.gateway import GATHERED_BODY_BYTES, Gateway
from chaoslab.gateway.upstream import ResponseHandler, Translation
from chaoslab.guests.guest import Guest
from chaoslab.network.exposure import ConnectionUse
from chaoslab.network.link import Link
from chaoslab.runtime.streams import CallbackSink, Inbox, Sink
from chaoslab.target_file.matcher import ParsedRequest
from chaoslab_clients.http.content_encoding import Decoder, WholeBody
from chaoslab_clients.http.events import Headers, RequestHead, ResponseHead
from chaoslab_clients.http.messages import Request, Response, Unreadable
from chaoslab_clients.stacks import HttpVersion
from chaoslab_reports.history import events as h

# A short job ID, such as "1", would be found in these by chance.
_NAME_NOTHING = frozenset((
    "host", "cookie", "user-agent", "accept", "accept-language", "content-length", "last-event-id",
    "sec-websocket-version", "sec-websocket-key",
))  # fmt: skip


@dataclass(frozen=True)
class Surroundings:
    """What the connections of one life of a client share."""

    device: int
    link: Link
    gateway: Gateway
    api: ClientApi
    attribution: Attribution
    process: AppProcess
    on_request: Callable[[str, HttpVersion, str], None]  # given its stack, protocol and route


class ClientConnection:
    """Carries a client's bytes unchanged, and reads them on their way."""

    def __init__(self, around: Surroundings, guest: Guest, number: int, stack: str) -> None:
        self.around = around
        self._guest, self._number, self._stack = guest, number, stack
        self._reader = TrafficReader(self._begin, _refuse)
        self._on_their_way: dict[int, _Exchange] = {}  # to the gateway, by stream
        self._unsent: bytearray | None = bytearray()  # None once it is open
        self._opened_at = -1.0
        self.problem = "cut short"  # why the requests on it were cut
        # Nothing says what it is being opened for, so it counts only where that is plain.
        waiting = [each for each in around.attribution.waiting if each.ended_at == math.inf]
        self._opening = around.process.open(waiting[0].id, "connect") if len(waiting) == 1 else None
        self._began_at = around.process.recorder.now()
        self._usage = ConnectionUse(self._opening)
        if self._opening:
            self._opening.use(self._usage)
        self._to_guest = guest.join(number, CallbackSink(self._send, self._left, self._aborted))
        self._link: Sink = Inbox()
        from_link = CallbackSink(self._receive, self._closed, self._broke)
        try:
            self._link = around.link.connect(from_link, self._opened, self._accept, self._usage)
        except ConnectionAbortedError as error:
            self._broke(error)

    def carry(self, operation: str, route: str, stream: int) -> LogEntry:
        """Begins the record of a request. One that waited for the connection began with that."""
        entry = self.around.process.open(operation, route)
        if entry.started_at == self._opened_at:
            entry.started_at = self._began_at
        entry.use(self._usage, entry.started_at)
        self._usage.carry(entry, stream if self._reader.http == "2" else None)
        return entry

    def _opened(self) -> None:
        self._opened_at, unsent, self._unsent = (
            self.around.process.recorder.now(),
            self._unsent,
            None,
        )
        if self._opening:
            self._opening.forget()
        self._guest.post("opened", self._number)
        if unsent:
            self._send(bytes(unsent))

    def _send(self, data: bytes) -> None:
        if self._unsent is None:
            self._reader.sent(data)
            self._link.feed(data)
        else:
            self._unsent += data

    def _receive(self, data: bytes) -> None:
        self._to_guest.feed(data)
        self._reader.received(data)

    def _left(self) -> None:
        self._link.close()
        self._end("abandoned", h.ABANDONED)

    def _aborted(self, error: OSError) -> None:
        self._left()

    def _closed(self) -> None:
        self._to_guest.close()
        self._link.close()
        self._end("answered", "connection closed")

    def _broke(self, error: OSError) -> None:
        self.problem = str(error)
        self._to_guest.reset(error)
        self._end("cut", self.problem)

    def _end(self, ending: h.RequestEnding, if_opening: str) -> None:
        if self._opening:
            self._opening.finish(if_opening, ok=False)
        self._reader.closed(ending)

    def _begin(self, head: RequestHead, http: HttpVersion) -> "_Exchange":
        exchange = self._on_their_way[head.stream] = _Exchange(self, head)
        self.around.on_request(self._stack, http, exchange.route)
        self.around.attribution.wrote_elsewhere |= (
            exchange.route == "other" and head.method != "GET"
        )
        return exchange

    def _accept(self, to_link: Sink) -> Sink:
        gateway = self.around.gateway
        upstream = replace(gateway.upstream, translate=self._tag, operation_of=self._operation_of)
        return gateway.accept(self.around.device, to_link, upstream)

    def _operation_of(self, device: int, head: RequestHead) -> str | None:
        exchange = self._on_their_way.get(head.stream)
        return exchange.operation.id if exchange and exchange.operation else None

    def _tag(self, head: RequestHead, handler: ResponseHandler) -> Translation:
        """Gives a request the headers that the lab's own app would have sent."""
        exchange = self._on_their_way.pop(head.stream, None)
        if not (exchange and exchange.tags):
            return head, handler
        tags = Headers.of(exchange.tags)
        return replace(head, headers=Headers([*head.headers.lines, *tags.lines])), handler


def _refuse(problem: str) -> None:
    if "not valid" in problem:
        _stop(f"{problem.partition(';')[0]}. Its address takes plain HTTP, with no TLS")


def _stop(problem: str) -> NoReturn:
    raise UsageError(f"{problem}.")


class _Exchange:
    """One request and its answer. It is its own `Inspector`, which reads only a submit's answer."""

    def __init__(self, connection: ClientConnection, head: RequestHead) -> None:
        self.operation: KnownOperation | None = None
        self.tags: dict[str, str] = {}
        self.received_bytes = 0
        self.inspector: _Exchange | None = None
        self._connection, self._around = connection, connection.around
        self._head, self._parsed = head, ParsedRequest.of(head)
        self._entry: LogEntry | None = None
        self._claim: Claim | None = None
        self._answer: tuple[ResponseHead, WholeBody] | None = None
        self._status = 0
        self.route = _choose_route(self._around.api.routes_of(self._parsed), head.headers)
        self._body: bytearray | None = None  # of a submit, until its operation is known
        if self.route == "submit":
            self._body = bytearray()
            return
        self.operation, job = self._around.attribution.of_question(self._text(b""))
        if self.operation and job and self.route == "other":
            links = self.operation.jobs[job].links if job in self.operation.jobs else {}
            fitting = (
                r for r, url in links.items() if url.split("?")[0].endswith(self._parsed.path)
            )
            self.route = _choose_route(list(fitting), head.headers)
        if job and self.route not in ("other", "lookup"):
            self.tags = {ABOUT_HEADER: f"{self.route} {quote(job)}"}
        self._record()

    def sent(self, data: bytes) -> None:
        if self._body is not None:
            self._body += data
            if len(self._body) > GATHERED_BODY_BYTES:  # the gateway waits for no more
                self.sent_all()

    def sent_all(self) -> None:
        if self._body is None:
            return
        body, self._body = bytes(self._body), None
        api, recorder = self._around.api, self._around.process.recorder
        key, text = api.key(self._parsed, body), self._text(body)
        if not (claim := self._around.attribution.of_submit(text, key)):
            _stop("it sent a submit before any tap, and the lab can judge only what was asked for")
        self._claim, self.operation = claim, claim.operation
        self.tags = api.tags(claim.operation.id)
        self._record()
        if key or api.reader.takes_keys:
            recorder.add(h.SubmitRead(recorder.now(), claim.operation.id, claim.key))
        if api.needs_name and not claim.operation.is_named_in(text):
            reason = (
                "a submit lacked the operation's name, by which the target's file finds its work"
            )
            recorder.add(h.Doubted(recorder.now(), f"{reason}; send the body that `tap` is given"))

    def answer_began(self, head: ResponseHead) -> "_Exchange":
        self._status, self.inspector = head.status, self
        reader = self._around.api.reader
        if self._claim and reader.is_answer("submit", head.status) and not reader.submit_streams:
            self._answer = head, WholeBody(Decoder(head.headers))
        return self

    def continued(self, data: bytes) -> None:
        if self._answer:
            self._answer[1].add(data)

    def message(self, text: str) -> None:
        """Does nothing: the client itself says what it has learnt."""

    def app_said(self, text: str) -> None:
        """Likewise."""

    def unreadable(self) -> None:
        """Likewise."""

    def over(self, ending: h.RequestEnding) -> None:
        if not self._entry:
            return
        if self._status >= 400:
            self._entry.finish(str(self._status), ok=False)
        elif ending == "answered":
            self._entry.finish("ok" if self._status < 300 else str(self._status), ok=True)
        elif ending == "cut":
            self._entry.finish(self._connection.problem, ok=False)
        else:  # after an answer it may have all that it wanted; before one, it has given up
            self._entry.finish(h.ABANDONED, ok=bool(self._status))
        if ending == "answered":
            self._read_job()

    def _read_job(self) -> None:
        if not (self._answer and self._claim):
            return
        (head, body), api, operation = self._answer, self._around.api, self._claim.operation
        request = Request(
            self._head.method, api.origin, self._head.target, operation=operation.name
        )
        with suppress(Unreadable):
            job = api.reader.read_job(Response(request, head.status, head.headers, body.content()))
            self._claim.jobs.add(job.id)
            if job.id not in operation.jobs:
                operation.jobs[job.id] = job
                self._around.process.accepted(operation.id, job.id)

    def _record(self) -> None:
        if self.operation:
            self._entry = self._connection.carry(self.operation.id, self.route, self._head.stream)

    def _text(self, body: bytes) -> str:
        """All that may name an operation or a job. Cookies may be left from earlier ones."""
        headers = self._head.headers.items()
        values = (value for name, value in headers if name not in _NAME_NOTHING)
        return " ".join([unquote(self._head.target), *values, unquote(body.decode("latin-1"))])


def _choose_route(routes: list[str], headers: Headers) -> str:
    """The one of those that share a path which the headers ask for."""
    if "upgrade" in headers:
        return "socket"
    if "submit" not in routes and "text/event-stream" in headers.get("accept", ""):
        return "events"
    return min(routes, key=lambda route: route in ("events", "socket"), default="other")
