"""Follows the bytes on one of the app's sockets, in both directions, and changes none."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

from wsproto import ConnectionType, events
from wsproto.connection import Connection, ConnectionState

from chaoslab.features.proxy.exchange import Exchange, Observers
from chaoslab_clients.http.events import Data, ProtocolError, RequestHead, ResponseHead
from chaoslab_clients.http.http1 import RequestReader, ResponseReader
from chaoslab_clients.http.messages import MAX_BODY_BYTES
from chaoslab_reports.proxy.history import Ending


class Tap:
    """Makes an `Exchange` of each stream on the socket, and tells it what passes."""

    def __init__(self, observers: Observers) -> None:
        self.unanswered: deque[Exchange] = deque()
        self.on_their_way: dict[int, Exchange] = {}  # to the gateway, by stream
        self._observers = observers
        self._requests: RequestReader | None = RequestReader()
        self._responses = ResponseReader()
        self._up: _Messages | None = None
        self._down: _Messages | None = None

    def sent(self, data: bytes) -> None:
        if self._up:
            self._up.feed(data)
            return
        try:
            for event in self._requests.read(data) if self._requests and data else ():
                if isinstance(event, RequestHead):
                    self._sending = Exchange(event, self._observers)
                    self.unanswered.append(self._sending)
                    self.on_their_way[event.stream] = self._sending
                    self._responses.expect(event)
                elif isinstance(event, Data):
                    self._sending.sent(event.data)
                else:
                    self._sending.sent_all()
        except ProtocolError:
            self._requests = None
            text = "the app sent something that is not plain HTTP/1; is its address https://?"
            self._observers.journal.say("warning", text)

    def received(self, data: bytes) -> None:
        """Takes what has reached the app, or b"" for a close."""
        with suppress(ProtocolError):  # cut short
            for event in self._responses.read(data) if self.unanswered else ():
                exchange = self.unanswered[0]
                if isinstance(event, ResponseHead) and event.status == 101:
                    self._switch(exchange)
                elif isinstance(event, ResponseHead):
                    exchange.answer_began(event)
                elif not isinstance(event, Data):
                    self.unanswered.popleft().over("answered")
                elif self._down:
                    self._down.feed(event.data)
                elif exchange.news:
                    exchange.news.continued(event.data)

    def closed(self, ending: Ending) -> None:
        """With "answered", the gateway closed it in good order."""
        if ending == "answered":
            self.received(b"")  # a body of no stated length ends here
        if self._down and self._down.closed:
            ending = "abandoned" if ending == "cut" else ending
        elif ending == "answered":
            ending = "cut"
        while self.unanswered:
            self.unanswered.popleft().over(ending)

    def _switch(self, exchange: Exchange) -> None:
        exchange.answer_began(None)
        news = exchange.news
        assert news is not None
        self._up = _Messages(ConnectionType.SERVER, news.app_said, lambda: None)
        self._down = _Messages(ConnectionType.CLIENT, news.message, news.unreadable)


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
