"""Reads a job's streams as they pass the gateway, so that the lab need not subscribe itself.

On some servers a second subscriber takes events from the first, or keeps a job alive that would
have been cancelled. What the lab cannot read here it does not know.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from wsproto import events
from wsproto.connection import Connection, ConnectionType
from wsproto.utilities import ProtocolError

from chaoslab.target_file.api import TargetApi
from chaoslab_clients.api import JobUpdate, Route
from chaoslab_clients.http.content_encoding import Decoder, WholeBody
from chaoslab_clients.http.events import ResponseHead
from chaoslab_clients.http.messages import MAX_BODY_BYTES, Request, Response, Unreadable
from chaoslab_clients.http.sse import EventParser, ServerEvent
from chaoslab_clients.platform import EndState

_REPLAY_S = 1.0  # what a new subscriber is told within this time may be old news


@dataclass
class Told:
    """What the server has said of one job, whether or not that reached the device."""

    end: EndState | None = None
    ended_at: float = math.inf
    running_at: float = -math.inf
    streams: list["StreamWitness"] = field(default_factory=list)

    def was_followed_at(self, time: float) -> bool:
        return any(stream.left_at >= time for stream in self.streams)


class StreamWitness:
    """The observer of one answer on a job's route: a stream, a long poll or a WebSocket."""

    def __init__(
        self, api: TargetApi, route: Route, request: Request, now: Callable[[], float]
    ) -> None:
        self.left_at = math.inf
        self.was_left = False  # by the device
        self._api, self._route, self._now = api, route, now
        self._head = Response(request, 0, {})
        self._told: Told | None = None
        self._live_from = now() + _REPLAY_S
        self._cursor: str | None = None
        self._has_events = False
        self._read: Callable[[bytes], None] | None = None  # takes the body, and b"" at its end

    @property
    def outlives_device(self) -> bool:
        return False

    def tell(self, told: Told) -> None:
        """Says whose news it brings."""
        self._told = told
        told.streams.append(self)

    def abandoned(self) -> None:
        self.left_at, self.was_left = self._now(), True

    def broke(self) -> None:
        self.left_at = min(self.left_at, self._now())

    def began(self, head: ResponseHead) -> None:
        self._head = Response(self._head.request, head.status, head.headers)
        self._decoder = Decoder(head.headers)
        if self._route == "socket":
            if head.status == 101:
                self._frames, self._message = Connection(ConnectionType.CLIENT), bytearray()
                self._read = self._read_frames
        elif not self._api.is_answer(self._route, head.status):
            return
        elif self._route == "poll":
            self._body, self._read = WholeBody(self._decoder), self._read_poll
        elif self._api.is_stream(self._head):
            self._parser: EventParser = self._api.parser(self._head)
            self._read = self._read_events

    def continued(self, data: bytes) -> None:
        try:
            if self._read:
                self._read(data)
        except (Unreadable, ProtocolError) as problem:
            self._read = None
            self._gave_up(str(problem))

    def ended(self) -> None:
        self.left_at = self._now()
        self.continued(b"")

    def _gave_up(self, problem: str) -> None:
        """Notes that the rest cannot be read."""

    def _read_events(self, data: bytes) -> None:
        if not data:
            self._decoder.finish()
        for part in self._decoder.parts(data) if data else [b""]:
            for event in self._parser.feed(part):
                self._take_event(event)
        if not data and self._closing_proves_success():
            self._take([JobUpdate("completed")])

    def _take_event(self, event: ServerEvent) -> None:
        self._has_events = True
        if self._told:
            self._take([self._api.read_event(event)])

    def _closing_proves_success(self) -> bool:
        """Whether it does, which is only if nothing happened that the job could have died of.

        A server may close on a latecomer however the job ended, and a log knows better anyway.
        """
        streams = self._told.streams if self._told else []
        is_first = streams[:1] == [self] and self._has_events
        is_calm = is_first and not any(each.was_left for each in streams)
        return is_calm and self._api.closes_at_end(self._head) and not self._api.target.logs_ends

    def _read_poll(self, data: bytes) -> None:
        self._body.add(data)
        if not data:
            self._take(self._api.read_long_poll(replace(self._head, body=self._body.content())))

    def _read_frames(self, data: bytes) -> None:
        self._frames.receive_data(data or None)
        for event in self._frames.events():
            if isinstance(event, events.TextMessage | events.BytesMessage):
                self._message += event.data.encode() if isinstance(event.data, str) else event.data
                if len(self._message) > MAX_BODY_BYTES:
                    raise Unreadable("a message is longer than 1 MiB")
                if event.message_finished:
                    text, self._message = self._message.decode(errors="replace"), bytearray()
                    with suppress(Unreadable):
                        self._take([self._api.read_message(text)])

    def _take(self, updates: Iterable[JobUpdate | None]) -> None:
        told, now = self._told, self._now()
        for update in filter(None, updates):
            if told is None or told.end:
                return
            # A heartbeat has no new cursor, and may go on long after the job has ended.
            is_news = update.end or update.cursor not in (None, self._cursor)
            if is_news and now >= self._live_from:
                told.running_at = now
            if update.end:
                told.end, told.ended_at = update.end, now
            self._cursor = update.cursor or self._cursor
