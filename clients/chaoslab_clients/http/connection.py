"""One HTTP/1.1 connection, and a response that is still arriving on it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import h11

from chaoslab_clients.http.coding import decoder_for
from chaoslab_clients.http.messages import MAX_BODY_BYTES, Request, Response, TooLarge
from chaoslab_clients.platform import Socket

_END = h11.EndOfMessage()
# Several lines with one of these names are one list. Of any other name, the last line counts.
_LISTS = re.compile(r"(cdn-)?cache-control|vary|access-control-.*")


class Connection:
    def __init__(self, socket: Socket) -> None:
        self.socket = socket
        self.answered = False  # some of the current response has arrived
        self._http = h11.Connection(h11.CLIENT)

    async def exchange(self, request: Request) -> Response:
        """Send the request, and wait for the head of its response."""
        headers = [(b"Host", request.host.encode()), *request.header_pairs]
        if request.body or request.method != "GET":
            headers.append((b"Content-Length", b"%d" % len(request.body)))
        head = h11.Request(method=request.method, target=request.target, headers=headers)
        events = (head, h11.Data(request.body), _END) if request.body else (head, _END)
        self.answered = False
        self.socket.send(b"".join(self._http.send(event) or b"" for event in events))
        while not isinstance(event := await self.next_event(), h11.Response):
            pass  # an interim 1xx response
        return head_of(request, event)

    async def next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            data = await self.socket.receive()
            if not data and not self.answered:
                raise ConnectionResetError("connection closed")
            self.answered = True
            self._http.receive_data(data)
        return event

    def recycle(self) -> bool:
        """Make it ready for another request, if all of the response has arrived."""
        try:
            while self._http.their_state is h11.SEND_BODY:
                if self._http.next_event() is h11.NEED_DATA:
                    return False
            self._http.start_next_cycle()
        except h11.ProtocolError:
            return False
        return True


def head_of(request: Request, head: h11.Response) -> Response:
    headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
    if len(headers) < len(head.headers):
        for name in filter(_LISTS.fullmatch, headers):
            lines = (value for other, value in head.headers if other == name.encode())
            headers[name] = b", ".join(lines).decode("latin-1")
    return Response(request, head.status_code, headers)


class OpenResponse:
    """It must be closed."""

    def __init__(self, head: Response, connection: Connection, close: Callable[[], None]) -> None:
        self.head = head
        self.close = close
        self._connection = connection
        self._decoder = decoder_for(head)
        self._parts: Iterator[bytes] = iter(())

    async def read(self) -> bytes:
        """The next part of the body, or b"" at its end. Raises Unreadable."""
        while not (part := next(self._parts, b"")):
            event = await self._connection.next_event()
            if not isinstance(event, h11.Data):
                self._decoder.finish()
                break
            self._parts = self._decoder.parts(bytes(event.data))
        return part

    async def read_all(self) -> Response:
        body = bytearray()
        while part := await self.read():
            body += part
            if len(body) > MAX_BODY_BYTES:
                raise TooLarge("the answer is longer than 1 MiB")
        return replace(self.head, body=bytes(body))
