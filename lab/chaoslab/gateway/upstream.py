"""One connection from the gateway to the server, which carries one exchange at a time."""

import h11

from chaoslab.gateway import MOST_HEAD_BYTES
from chaoslab.gateway.behind import Behind, Listener, Watch
from chaoslab.runtime.scheduler import Scheduler

END_OF_MESSAGE = h11.EndOfMessage()
# After a loss, a request and its FIN can arrive together. Passed on together, whether the server
# acted on the request would turn on the order of its tasks.
ABORT_AFTER_S = 0.05


class Upstream:
    """The sink for what the server sends."""

    def __init__(self, behind: Behind, first: h11.Request, listener: Listener) -> None:
        self._listener: Listener | None = listener
        self._behind = behind
        self._http = h11.Connection(h11.CLIENT, MOST_HEAD_BYTES)
        self._watch: Watch | None = None
        self._received = 0
        self._ended = False
        self.server = behind.dial(first, self)

    @property
    def idle(self) -> bool:
        return self._http.our_state is h11.IDLE

    def begin(self, watch: Watch | None) -> None:
        self._watch, self._received = watch, 0

    def send(self, *events: h11.Event) -> None:
        self.server.feed(b"".join(self._http.send(event) or b"" for event in events))

    def abandon(self, scheduler: Scheduler) -> None:
        """Nobody is listening now. The server is told so, unless a watch needs its answer."""
        self._listener = None
        if self._watch and self._http.our_state is not h11.SEND_BODY:
            scheduler.after(ABORT_AFTER_S, self._abort)
        else:
            self._end()

    def _abort(self) -> None:
        if self._watch and not self._ended:
            self._watch.abandoned()
            if not self._watch.outlives_device:
                self._end()

    def feed(self, data: bytes) -> None:
        if self._ended:
            return
        if self.idle:
            self._end()  # such as a 408 on a connection that was only being kept
            return
        self._received += len(data)
        if self._received > self._behind.most_bytes:
            self._behind.on_too_large()
            self._end()
            return
        if self._http.their_state is h11.SWITCHED_PROTOCOL:
            if self._listener:
                self._listener.tunnelled(data)
            return
        self._http.receive_data(data)
        try:
            while not self._ended and self._take(self._http.next_event()):
                pass
        except h11.RemoteProtocolError:
            self._end()

    def close(self) -> None:
        if self._http.their_state is h11.SEND_BODY:
            self.feed(b"")  # a body with no stated length ends with its connection
        self._end()

    def reset(self, error: OSError) -> None:
        self._end()

    def _take(self, event: object) -> bool:
        """Whether there may be another event."""
        listener = self._listener
        if isinstance(event, h11.Response):
            if self._watch:
                self._watch.began(event)
            if listener:
                listener.response_began(event)
        elif isinstance(event, h11.Data):
            if self._watch:
                self._watch.continued(bytes(event.data))
            if listener:
                listener.response_continued(bytes(event.data))
        elif isinstance(event, h11.EndOfMessage):
            self._finish_exchange()
        elif isinstance(event, h11.InformationalResponse):
            if event.status_code == 101 and listener:
                listener.upgraded(event)
                listener.tunnelled(self._http.trailing_data[0])
        else:
            return False
        return True

    def _finish_exchange(self) -> None:
        watch, self._watch = self._watch, None
        if watch:
            watch.ended()
        reusable = self._http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}
        if reusable:
            self._http.start_next_cycle()
        if self._listener:
            self._listener.response_ended()
        if not (reusable and self._listener):
            self._end()

    def _end(self) -> None:
        if not self._ended:
            self._ended = True
            self.server.close()
            if self._listener:
                self._listener.upstream_ended()
