"""One connection from the gateway to the server, which carries one exchange at a time."""

import json
from typing import Protocol

import h11

from chaoslab.recorder import Recorder
from chaoslab.sink import Dial
from chaoslab_reports.history import SubmitAnswered

END_OF_MESSAGE = h11.EndOfMessage()


class Listener(Protocol):
    def response_began(self, head: h11.Response) -> None: ...

    def response_continued(self, data: bytes) -> None: ...

    def response_ended(self) -> None: ...

    def upgraded(self, head: h11.InformationalResponse) -> None: ...

    def tunnelled(self, data: bytes) -> None: ...

    def upstream_ended(self) -> None: ...


class Upstream:
    """The sink for what the server sends."""

    def __init__(self, dial: Dial, listener: Listener, recorder: Recorder) -> None:
        self._listener: Listener | None = listener
        self._recorder = recorder
        self._http = h11.Connection(h11.CLIENT)
        self._operation: str | None = None  # of the submit whose answer is awaited
        self._status = 0
        self._answer = bytearray()
        self._ended = False
        self.server = dial(self)

    def send(self, head: h11.Request, body: bytes, operation: str | None) -> None:
        self._operation = operation
        events = (head, h11.Data(body), END_OF_MESSAGE) if body else (head, END_OF_MESSAGE)
        self.server.feed(b"".join(self._http.send(event) or b"" for event in events))

    def abandon(self) -> None:
        """Nobody is listening now, but a submit's answer is still read to its end."""
        self._listener = None
        if self._operation is None:
            self._end()

    def feed(self, data: bytes) -> None:
        if self._ended:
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
            self._status = event.status_code
            if listener:
                listener.response_began(event)
        elif isinstance(event, h11.Data):
            if self._operation:
                self._answer += event.data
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
        if self._operation:
            job = json.loads(self._answer) if self._status in (200, 202) else {}
            job_id = job.get("jobId") or job.get("id")
            at = self._recorder.now()
            self._recorder.add(SubmitAnswered(at, self._operation, self._status, job_id))
        self._operation, self._answer = None, bytearray()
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
