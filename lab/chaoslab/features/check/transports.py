"""The three ways to subscribe to a job, behind one interface: SSE, long polling and WebSocket."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from typing import ClassVar

import trio
from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import LocalProtocolError, RemoteProtocolError

from chaoslab.features.check.client import ProbeClient
from chaoslab.features.check.replicas import pinned
from chaoslab.systems.target.session import POLL_S
from chaoslab.target_file.model import TABLES
from chaoslab.target_file.probes import STREAM_PREFIXES
from chaoslab.target_file.selector import EVENT_NAME, Answer, as_text
from chaoslab_clients.api import JobHandle, JobUpdate, Route, Subscription
from chaoslab_clients.event_stream import EventStream
from chaoslab_clients.http.events import ProtocolError
from chaoslab_clients.http.messages import (
    MAX_BODY_BYTES,
    Request,
    Response,
    TooLarge,
    Unreadable,
)
from chaoslab_clients.platform import EndState, Socket

UNNAMED = "message"


@dataclass(frozen=True)
class Message:
    """An event, an item of a long poll's answer, or a WebSocket message, as the file reads it."""

    name: str
    data: str
    state: str | None
    end: EndState | None  # even if the app does not listen to it
    cursor: str | None  # where an app would resume after it
    listened: bool = True
    batched: bool = False  # its answer has one cursor for all its items
    is_close: bool = False  # no message, but the proper end of a stream that ends by closing


class Feed(ABC):
    """One connection of a subscriber. If it is `refused`, its `head` is the whole answer."""

    head: Response
    refused = False
    close_code: int | None = None  # of a WebSocket

    def close(self) -> None:  # noqa: B027 (most are closed by the block that opened them)
        """Closes the stream of a submit."""

    @abstractmethod
    async def read(self) -> list[Message] | None:
        """The next messages, which a heartbeat has none of, or None after an orderly close."""


class Transport(ABC):
    """How one table of the target file is subscribed to, and the words for it."""

    route: ClassVar[Route]
    noun: ClassVar[str]
    not_one: ClassVar[str]  # what is wrong with a 200 that it cannot use
    heartbeat_fix: ClassVar[str]
    compresses: ClassVar[bool] = False  # whether gzip can hold its events back
    stays_open: ClassVar[bool] = True  # whether one connection is meant to last for the whole job
    shows_status: ClassVar[bool] = True  # whether a page learns the status of a refusal

    def __init__(self, client: ProbeClient) -> None:
        self.client, self.spec = client, client.target.routes[self.route]
        self.table = f"[{TABLES[self.route]}]"

    def probe(self, name: str) -> str:
        """The ID of one of the stream probes, for this transport."""
        return f"{STREAM_PREFIXES[self.route]}-{name}"

    @property
    def tells_only_states(self) -> bool:
        """Whether each answer is the job's latest state, and not a list of its events."""
        return False

    def pause(self, lasted: float, *, moved: bool) -> float:
        """The wait before the next connection. `moved`: the last one gave a new cursor."""
        return POLL_S

    @abstractmethod
    def request(self, job: JobHandle, cursor: str | None) -> Request: ...

    def can_open(self, cursor: str | None = None) -> bool:
        """Whether a subscriber with that cursor can come to a job, apart from its submit."""
        return self.client.api.can_open(self.route, cursor)

    def take_submits(self, job: JobHandle) -> Feed | None:
        """The stream that answered the job's submit, for the first to ask, who must close it."""
        return None

    @abstractmethod
    def open(
        self, job: JobHandle, cursor: str | None, replica: int, *, gzip: bool
    ) -> AbstractAsyncContextManager[Feed]:
        """Connects. Raises OSError, Unreadable or ProtocolError."""

    def message(
        self, name: str, data: str, answer: Answer, update: JobUpdate | None = None
    ) -> Message:
        state, spec = self.spec.state.select(answer), self.spec
        text, listened = None if state is None else as_text(state), name in (spec.names or [name])
        return Message(
            name, data, text, spec.end_of(state), update.cursor if update else None, listened
        )


class ServerSentEvents(Transport):
    """An HTTP stream: SSE, or JSON lines."""

    route, noun, not_one = "events", "stream", "is not text/event-stream"
    heartbeat_fix = (
        "Send a heartbeat at least every 15 s: proxies close a silent stream, and an app cannot "
        "tell it from a dead one. Make it an event, since a page cannot see comments."
    )
    compresses = True

    def request(self, job: JobHandle, cursor: str | None) -> Request:
        return self.client.api.events(job, cursor, header_allowed=True)

    def take_submits(self, job: JobHandle) -> Feed | None:
        stream = self.client.take_stream(job)
        return _EventFeed(self, stream) if stream else None

    @asynccontextmanager
    async def open(
        self, job: JobHandle, cursor: str | None, replica: int, *, gzip: bool
    ) -> AsyncIterator[Feed]:
        request = pinned(self.request(job, cursor), replica)
        encoding = {"Accept-Encoding": "gzip" if gzip else "identity"}
        request = replace(request, headers=request.headers | encoding)
        with (
            self.client.connection_for(request, math.inf) as http,
            closing(await http.open(request)) as response,
        ):
            feed = _EventFeed(self, EventStream(self.client.api, response))
            if response.head.status != 200 or not self.client.api.is_stream(response.head):
                feed.refused = True
                with trio.move_on_after(1), suppress(OSError, Unreadable, ProtocolError):
                    feed.head = await response.read_all()
            yield feed


class _EventFeed(Feed):
    def __init__(self, transport: Transport, stream: EventStream) -> None:
        self.head, self._transport, self._stream = stream.head, transport, stream

    def close(self) -> None:
        self._stream.close()

    async def read(self) -> list[Message] | None:
        if (arrived := await self._stream.read()) is None:
            if self._transport.client.api.closes_at_end(self.head):
                return [Message("closed", "", None, "completed", None, is_close=True)]
            return None
        message, read = self._transport.message, self._transport.client.api.read_event
        return [
            message(each.name, each.data, Answer(each.data, {EVENT_NAME: each.name}), read(each))
            for each in arrived
        ]


class LongPolling(Transport):
    route, noun, not_one = "poll", "long poll", "is not JSON"
    heartbeat_fix = (
        "Answer a long poll within 25 s, with no news if there is none: proxies close a request "
        "that is silent for longer."
    )
    stays_open = False

    @property
    def tells_only_states(self) -> bool:
        return self.spec.items is None

    def pause(self, lasted: float, *, moved: bool) -> float:
        return 0.0 if moved else max(0.0, POLL_S - lasted)  # it may not hold requests at all

    def request(self, job: JobHandle, cursor: str | None) -> Request:
        return self.client.api.long_poll(job, cursor)

    @asynccontextmanager
    async def open(
        self, job: JobHandle, cursor: str | None, replica: int, *, gzip: bool
    ) -> AsyncIterator[Feed]:
        request = pinned(self.request(job, cursor), replica)
        with self.client.connection_for(request, math.inf) as http:
            response = await http.fetch(request)
        messages = None
        if self.client.api.is_answer("poll", response.status):
            with suppress(Unreadable):
                messages = self._messages(response, cursor or self.spec.first_cursor)
        yield _PollFeed(response, messages)

    def _messages(self, response: Response, sent: str | None) -> list[Message]:
        api, spec = self.client.api, self.spec
        cursors = [update.cursor for update in api.read_long_poll(response) if update.cursor]
        messages = []
        for item in api.poll_items(response):
            if spec.items and item.document is None:
                continue  # the answer has no list
            data = (
                json.dumps(item.document) if spec.items else response.body.decode(errors="replace")
            )
            own = spec.cursor.select(item) if spec.cursor else None
            cursor = None if own is None else as_text(own).strip()
            messages.append(replace(self.message(UNNAMED, data, item), cursor=cursor))
        if not spec.items:  # the state that it had already is no news
            return [each for each in messages if each.end or not sent or each.cursor != sent]
        if not cursors or (messages and messages[-1].cursor == cursors[-1]):
            return messages
        # The cursor stands beside the list, so an app resumes only after the last of its items.
        if not messages:
            moved = Message(UNNAMED, "", None, None, cursors[-1], listened=False)
            return [moved] * (cursors[-1] != sent)
        messages = [replace(each, cursor=None, batched=True) for each in messages]
        return [*messages[:-1], replace(messages[-1], cursor=cursors[-1])]


class _PollFeed(Feed):
    def __init__(self, response: Response, messages: list[Message] | None) -> None:
        self.head, self.refused, self._unread = response, messages is None, messages

    async def read(self) -> list[Message] | None:
        messages, self._unread = self._unread, None
        return messages


class WebSocket(Transport):
    route, noun, not_one = "socket", "WebSocket", "is not a WebSocket"
    heartbeat_fix = (
        "Send a heartbeat at least every 15 s: proxies close a silent socket, and an app cannot "
        "tell it from a dead one. Make it a message, since a page cannot see pings."
    )
    shows_status = False

    def request(self, job: JobHandle, cursor: str | None) -> Request:
        return self.client.api.socket(job, cursor).request

    @asynccontextmanager
    async def open(
        self, job: JobHandle, cursor: str | None, replica: int, *, gzip: bool
    ) -> AsyncIterator[Feed]:
        subscription = self.client.api.socket(job, cursor)
        request, account = pinned(subscription.request, replica), self.client.api.account
        for last_try in (False, True):
            with self.client.connection_for(request, math.inf) as http:
                signed, login = await http.signed(request), account.version
            # No close frame: a subscriber leaves as a phone does that has lost its network.
            with closing(await self.client.network_for(request).connect(request.origin)) as socket:
                feed = _SocketFeed(self, socket, subscription)
                await feed.shake_hands(request, signed)
                if last_try or not account.expire(login, feed.head.status):
                    yield feed
                    return


class _SocketFeed(Feed):
    def __init__(self, transport: Transport, socket: Socket, subscription: Subscription) -> None:
        self._transport, self._socket, self._subscription = transport, socket, subscription
        self._protocol = WSConnection(ConnectionType.CLIENT)
        self._unread: list[events.Event] = []
        self._partial = bytearray()

    async def shake_hands(self, request: Request, signed: Request) -> None:
        offered = [name] if (name := self._subscription.subprotocol) else []
        self._send(events.Request(signed.host, signed.target, [], signed.header_pairs, offered))
        while not self._unread:
            await self._receive()
        answer = self._unread.pop(0)
        assert isinstance(answer, events.AcceptConnection | events.RejectConnection)
        if isinstance(answer, events.AcceptConnection):
            self.head = Response(request, 101, {})
            self._say(self._subscription.first_message)
            return
        said = {name.decode().lower(): text.decode("latin-1") for name, text in answer.headers}
        body = b"".join(each.data for each in self._unread if isinstance(each, events.RejectData))
        self.head, self.refused = Response(request, answer.status_code, said, body), True

    async def read(self) -> list[Message] | None:
        if self.close_code is not None:
            return None
        if not self._unread:
            await self._receive()
        arrived, self._unread, messages = self._unread, [], []
        for event in arrived:
            if isinstance(event, events.TextMessage | events.BytesMessage):
                self._partial += event.data.encode() if isinstance(event.data, str) else event.data
                if len(self._partial) > MAX_BODY_BYTES:
                    raise TooLarge("a message is longer than 1 MiB")
                if event.message_finished:
                    messages += self._take(self._partial.decode(errors="replace"))
                    self._partial.clear()
            elif isinstance(event, events.Ping):
                self._send(event.response())
            elif isinstance(event, events.CloseConnection):
                self.close_code = int(event.code)
        return messages

    def _take(self, text: str) -> list[Message]:
        transport, prefix = self._transport, self._transport.spec.prefix
        self._say(self._subscription.reply(text))
        if not text.startswith(prefix):
            return []
        update, data = transport.client.api.read_message(text), text.removeprefix(prefix)
        return [transport.message(UNNAMED, data, Answer(data), update)]

    def _say(self, text: str | None) -> None:
        if text:
            self._send(events.TextMessage(self._transport.client.api.account.filled(text)))

    async def _receive(self) -> None:
        if not (data := await self._socket.receive()):
            raise ConnectionResetError("connection closed")
        try:
            self._protocol.receive_data(data)
            self._unread += self._protocol.events()
        except RemoteProtocolError:
            raise Unreadable("its answer is not that of a WebSocket") from None

    def _send(self, event: events.Event) -> None:
        with suppress(LocalProtocolError):  # the other end has closed already
            self._socket.send(self._protocol.send(event))


def transports_of(client: ProbeClient) -> list[Transport]:
    """Those that the target file describes."""
    kinds = (ServerSentEvents, LongPolling, WebSocket)
    return [kind(client) for kind in kinds if kind.route in client.target.routes]
