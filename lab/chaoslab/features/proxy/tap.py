"""Follows the bytes on one of the app's sockets, in both directions, and changes none."""

from collections import deque
from collections.abc import Callable

import h11
from wsproto import ConnectionType, events
from wsproto.connection import Connection, ConnectionState

from chaoslab.features.proxy.exchange import Exchange, Observers
from chaoslab.gateway import MOST_HEAD_BYTES
from chaoslab_clients.http.messages import MAX_BODY_BYTES
from chaoslab_reports.proxy.history import Ending


class Tap:
    """It takes a new parser for each message, since h11 would have one answer before the next."""

    def __init__(self, observers: Observers) -> None:
        self.unanswered: deque[Exchange] = deque()
        self.on_their_way: deque[Exchange] = deque()  # to the gateway
        self._observers = observers
        self._requests: h11.Connection | None = h11.Connection(h11.SERVER, MOST_HEAD_BYTES)
        self._responses: h11.Connection | None = None
        self._up: _Messages | None = None
        self._down: _Messages | None = None

    def sent(self, data: bytes) -> None:
        if self._up:
            self._up.feed(data)
            return
        try:
            while self._requests and data:
                self._requests.receive_data(data)
                data = self._read_request(self._requests)
        except h11.RemoteProtocolError:
            self._requests = None
            text = "the app sent something that is not plain HTTP/1; is its address https://?"
            self._observers.journal.say("warning", text)

    def received(self, data: bytes) -> None:
        while data and self.unanswered and not self._down:
            self._responses = self._responses or _expecting(self.unanswered[0].head)
            self._responses.receive_data(data)
            data = self._read_response(self._responses, self.unanswered[0])
        if self._down:
            self._down.feed(data)

    def closed(self, ending: Ending) -> None:
        """With "answered", the gateway closed it in good order."""
        if ending == "answered" and self._responses and not self._down:
            self._responses.receive_data(b"")  # a body of no stated length ends here
            self._read_response(self._responses, self.unanswered[0])
        if self._down and self._down.closed:
            ending = "abandoned" if ending == "cut" else ending
        elif ending == "answered":
            ending = "cut"
        while self.unanswered:
            self.unanswered.popleft().over(ending)

    def _read_request(self, parser: h11.Connection) -> bytes:
        """What follows its end."""
        while (event := parser.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.Request):
                self._sending = Exchange(event, self._observers)
                self.unanswered.append(self._sending)
                self.on_their_way.append(self._sending)
            elif isinstance(event, h11.Data):
                self._sending.sent(bytes(event.data))
            else:
                self._sending.sent_all()
                self._requests = h11.Connection(h11.SERVER, MOST_HEAD_BYTES)
                return parser.trailing_data[0]
        return b""

    def _read_response(self, parser: h11.Connection, exchange: Exchange) -> bytes:
        """What follows its end."""
        try:
            while (event := parser.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.Response):
                    exchange.answer_began(event)
                elif isinstance(event, h11.Data) and exchange.news:
                    exchange.news.continued(bytes(event.data))
                elif isinstance(event, h11.EndOfMessage):
                    self._responses = None
                    self.unanswered.popleft().over("answered")
                    return parser.trailing_data[0]
                elif parser.their_state is h11.SWITCHED_PROTOCOL:
                    self._switch(exchange)
                    return parser.trailing_data[0]
        except h11.RemoteProtocolError:
            pass  # cut short
        return b""

    def _switch(self, exchange: Exchange) -> None:
        exchange.answer_began(None)
        news = exchange.news
        assert news is not None
        self._up = _Messages(ConnectionType.SERVER, news.app_said, lambda: None)
        self._down = _Messages(ConnectionType.CLIENT, news.message, news.unreadable)


def _expecting(request: h11.Request) -> h11.Connection:
    parser = h11.Connection(h11.CLIENT, 2 * MOST_HEAD_BYTES)
    headers = [(b"host", b"proxy"), *(pair for pair in request.headers if pair[0] == b"upgrade")]
    parser.send(h11.Request(method=request.method, target="/", headers=headers))
    parser.send(h11.EndOfMessage())
    return parser


class _Messages:
    def __init__(
        self, reader: ConnectionType, take: Callable[[str], None], too_large: Callable[[], None]
    ) -> None:
        self._frames = Connection(reader)
        self._take = take
        self._too_large = too_large
        self._message = bytearray()
        self.closed = False

    def feed(self, data: bytes) -> None:
        if self.closed or self._frames.state is not ConnectionState.OPEN:
            return
        self._frames.receive_data(data)
        for event in self._frames.events():
            if isinstance(event, events.CloseConnection):
                self.closed = True
            elif isinstance(event, events.Message):
                part = event.data
                if len(self._message) <= MAX_BODY_BYTES:
                    self._message += part.encode() if isinstance(part, str) else part
                if not event.message_finished:
                    continue
                # A binary message is decoded whole, since a character may span two frames.
                message, self._message = self._message, bytearray()
                if len(message) <= MAX_BODY_BYTES:
                    self._take(message.decode(errors="replace"))
                else:
                    self._too_large()
