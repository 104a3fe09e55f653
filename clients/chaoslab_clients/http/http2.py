"""The HTTP/2 codec, and a reader for those who only watch a connection. Only this file uses h2."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import h2.events
import h2.exceptions
import hpack
from h2.config import H2Configuration
from h2.connection import ConnectionInputs, H2Connection, H2ConnectionStateMachine
from h2.errors import ErrorCodes
from h2.frame_buffer import FrameBuffer
from h2.settings import SettingCodes, Settings
from hyperframe.exceptions import HyperframeError
from hyperframe.frame import DataFrame, GoAwayFrame, HeadersFrame, RstStreamFrame

from chaoslab_clients.http.events import (
    MOST_HEAD_BYTES,
    Data,
    EndOfMessage,
    Headers,
    HttpEvent,
    ProtocolError,
    RequestHead,
    ResponseHead,
    StreamReset,
)

PREFACE_START = b"PRI "  # no request of HTTP/1.1 begins so

# As nginx: a request has one small window at a time, and the connection a nearly endless one.
MOST_STREAMS = 128
REQUEST_WINDOW = 1 << 16
_SERVER_WINDOW = 1 << 30

_FIRST_WINDOW = 65535
_MOST_HUFFMAN_BYTES = 8 << 10
_MOST_LIST_BYTES = 2 * MOST_HEAD_BYTES  # HPACK counts 32 more for each line
_PEER_ERRORS = (h2.exceptions.H2Error, HyperframeError, hpack.HPACKError, ValueError, KeyError)
_GOAWAY = (ConnectionInputs.SEND_GOAWAY, ConnectionInputs.RECV_GOAWAY)


class _GracefulStates(H2ConnectionStateMachine):
    """h2 takes GOAWAY for the connection's end. By RFC 9113, the open streams go on."""

    def process_input(self, input_: ConnectionInputs) -> list[h2.events.Event]:
        return [] if input_ in _GOAWAY else super().process_input(input_)


class _Encoder(hpack.Encoder):
    """HPACK without Huffman's code for a head with a long value, for which hpack's is quadratic."""

    def encode(self, headers: Any, huffman: bool = True) -> bytes:
        lines = list(headers)
        return super().encode(lines, all(len(value) <= _MOST_HUFFMAN_BYTES for _, value in lines))


@dataclass(slots=True)
class _Unsent:
    """What one stream has yet to send. Flow control may hold back its data."""

    head: RequestHead | ResponseHead | None = None
    data: bytearray = field(default_factory=bytearray)
    ends: bool = False


def _configuration(*, client_side: bool) -> H2Configuration:
    # To normalize what comes in is only to join its cookies, which `_request` does.
    return H2Configuration(
        client_side, validate_outbound_headers=False, normalize_inbound_headers=False
    )


class _Http2:
    """What the two ends share. `events.Codec` describes the methods."""

    _config: H2Configuration
    _abort_code: ErrorCodes

    def __init__(
        self, write: Callable[[bytes], object], settings: dict[SettingCodes, int], window: int
    ) -> None:
        self._write = write
        self._h2 = H2Connection(self._config)
        self._h2.state_machine, self._h2.encoder = _GracefulStates(), _Encoder()
        settings[SettingCodes.MAX_HEADER_LIST_SIZE] = _MOST_LIST_BYTES
        self._h2.decoder.max_header_list_size = _MOST_LIST_BYTES
        self._h2.local_settings = Settings(self._config.client_side, settings)
        self._sending: dict[int, _Unsent] = {}  # the streams that this end has not ended
        self._events: deque[HttpEvent] = deque()
        self._problem = ""
        self._going_away = False
        self._h2.initiate_connection()
        self._h2.increment_flow_control_window(window - _FIRST_WINDOW)

    def receive(self, data: bytes) -> None:
        if not data:
            self._problem = self._problem or "the connection closed"
        if self._problem:
            return
        try:
            for event in self._h2.receive_data(data):
                self._take(event)
            for stream, unsent in list(self._sending.items()):
                if unsent.data:
                    self._send_unsent(stream, unsent)
        except _PEER_ERRORS as error:
            self._problem = f"bad HTTP/2: {error!r}"
        self._flush()

    def next_event(self) -> HttpEvent | None:
        if self._events:
            return self._events.popleft()
        if self._problem:
            raise ProtocolError(self._problem)
        return None

    def send(self, *events: HttpEvent) -> None:
        given: dict[int, _Unsent] = {}
        for event in () if self._problem else events:
            # What is for a stream that the peer has reset is dropped: word of that is on its way.
            if unsent := self._sending.get(event.stream):
                given[event.stream] = unsent
                if isinstance(event, Data):
                    unsent.data += event.data
                elif isinstance(event, EndOfMessage):
                    unsent.ends = True
                elif not isinstance(event, StreamReset):
                    unsent.head = event
        for stream, unsent in given.items():
            self._send_unsent(stream, unsent)
        self._flush()

    def abort(self, stream: int) -> None:
        """Resets the stream. The connection stays, even if it is dead."""
        self._reset(stream, self._abort_code)
        self._flush()

    def _reset(self, stream: int, code: ErrorCodes) -> None:
        self._sending.pop(stream, None)
        if not self._problem and (state := self._h2.streams.get(stream)) and not state.closed:
            self._h2.reset_stream(stream, code)

    def _send_unsent(self, stream: int, unsent: _Unsent) -> None:
        """Sends the stream's head, and as much of its body as its window lets through."""
        connection, last = self._h2, False
        if head := unsent.head:
            unsent.head, last = None, unsent.ends and not unsent.data
            connection.send_headers(stream, _fields(head), end_stream=last)
        while (unsent.data or unsent.ends) and not last:
            room = connection.local_flow_control_window(stream)
            if room <= 0 and unsent.data:
                return
            part = bytes(unsent.data[: min(room, connection.max_outbound_frame_size)])
            del unsent.data[: len(part)]
            last = unsent.ends and not unsent.data
            connection.send_data(stream, part, end_stream=last)
        if last:
            del self._sending[stream]

    def _flush(self) -> None:
        if data := self._h2.data_to_send():
            self._write(data)

    def _take(self, event: h2.events.Event) -> None:
        if isinstance(event, h2.events.DataReceived):
            self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            if event.data:
                self._events.append(Data(event.stream_id, event.data))
        elif isinstance(event, h2.events.StreamEnded):
            self._events.append(EndOfMessage(event.stream_id))
        elif isinstance(event, h2.events.StreamReset):
            self._sending.pop(event.stream_id, None)
            refused = event.error_code == ErrorCodes.REFUSED_STREAM
            self._events.append(StreamReset(event.stream_id, refused))


class Http2Server(_Http2):
    """The server's end."""

    _config = _configuration(client_side=False)
    _abort_code = ErrorCodes.INTERNAL_ERROR

    def __init__(self, write: Callable[[bytes], object]) -> None:
        settings = {
            SettingCodes.MAX_CONCURRENT_STREAMS: MOST_STREAMS,
            SettingCodes.INITIAL_WINDOW_SIZE: REQUEST_WINDOW,
        }
        super().__init__(write, settings, _SERVER_WINDOW)

    @property
    def has_room(self) -> bool:
        return not (self._going_away or self._problem)

    @property
    def holds_data(self) -> bool:
        return not self._problem and any(unsent.data for unsent in self._sending.values())

    def go_away(self) -> None:
        if self.has_room:
            self._going_away = True
            self._h2.close_connection()
            self._flush()

    def _take(self, event: h2.events.Event) -> None:
        if not isinstance(event, h2.events.RequestReceived):
            super()._take(event)
        elif self._going_away:
            self._reset(event.stream_id, ErrorCodes.REFUSED_STREAM)
        else:
            self._sending[event.stream_id] = _Unsent()
            head = _request(event.stream_id, event.headers, has_body=not event.stream_ended)
            self._events.append(head)
            waits = head.headers.get("expect", "").lower() == "100-continue"
            if waits and not (event.stream_ended or self._h2.streams[head.stream].closed):
                self._h2.send_headers(head.stream, [(b":status", b"100")])


class Http2Client(_Http2):
    """The client's end. `window` is how much of a response may be on its way."""

    _config = _configuration(client_side=True)
    _abort_code = ErrorCodes.CANCEL

    def __init__(self, write: Callable[[bytes], object], window: int) -> None:
        settings = {SettingCodes.ENABLE_PUSH: 0, SettingCodes.INITIAL_WINDOW_SIZE: window}
        super().__init__(write, settings, window)
        self.unanswered_pings = 0
        self._flush()

    @property
    def takes_streams(self) -> bool:
        """Whether it has room, or will have once some of its streams are over."""
        return not (self._going_away or self._problem)

    @property
    def has_room(self) -> bool:
        most = min(self._h2.remote_settings.max_concurrent_streams, MOST_STREAMS)
        return self.takes_streams and self._h2.open_outbound_streams < most

    def new_stream(self) -> int:
        stream = self._h2.get_next_available_stream_id()
        self._sending[stream] = _Unsent()
        return stream

    def ping(self) -> None:
        if not self._problem:
            self.unanswered_pings += 1
            self._h2.ping(bytes(8))
            self._flush()

    def _take(self, event: h2.events.Event) -> None:
        if isinstance(event, h2.events.ResponseReceived):
            self._events.append(_response(event.stream_id, event.headers))
        elif isinstance(event, h2.events.PingAckReceived):
            self.unanswered_pings = max(0, self.unanswered_pings - 1)
        elif isinstance(event, h2.events.ConnectionTerminated):
            self._going_away = True
            for stream in [s for s in self._h2.streams if s > (event.last_stream_id or 0)]:
                self._sending.pop(stream, None)
                self._events.append(StreamReset(stream, refused=True))
        else:
            super()._take(event)


class Http2Reader:
    """Reads one direction of a connection that others speak, from its first byte."""

    def __init__(self, *, requests: bool) -> None:
        self._requests = requests
        self._frames = FrameBuffer(server=requests)
        self._frames.max_frame_size = H2Connection.DEFAULT_MAX_INBOUND_FRAME_SIZE
        self._decoder = hpack.Decoder(_MOST_LIST_BYTES)
        self._decoder.max_allowed_table_size = 1 << 32  # the two ends agree on that
        self._begun: set[int] = set()  # more headers on these are trailers
        self.last_stream = math.inf  # by a server's GOAWAY, the later ones are refused
        self.error = ""  # the one that a GOAWAY named

    def read(self, data: bytes) -> Iterator[HttpEvent]:
        """The events that these bytes complete. Raises ProtocolError."""
        try:
            self._frames.add_data(data)
            for frame in self._frames:
                stream, ends = frame.stream_id, "END_STREAM" in frame.flags
                if isinstance(frame, HeadersFrame):
                    yield from self._head(frame, has_body=not ends)
                elif isinstance(frame, DataFrame) and frame.data:
                    yield Data(stream, frame.data)
                elif isinstance(frame, RstStreamFrame):
                    self._begun.discard(stream)
                    yield StreamReset(stream, frame.error_code == ErrorCodes.REFUSED_STREAM)
                elif isinstance(frame, GoAwayFrame):
                    self.last_stream = min(self.last_stream, frame.last_stream_id)
                    if code := frame.error_code:
                        self.error = (
                            ErrorCodes(code).name if code in list(ErrorCodes) else str(code)
                        )
                if ends:
                    self._begun.discard(stream)
                    yield EndOfMessage(stream)
        except _PEER_ERRORS as error:
            raise ProtocolError(f"bad HTTP/2: {error!r}") from None

    def _head(self, frame: HeadersFrame, *, has_body: bool) -> Iterator[HttpEvent]:
        stream, fields = frame.stream_id, self._decoder.decode(frame.data, raw=True)
        if stream not in self._begun:
            head = (
                _request(stream, fields, has_body) if self._requests else _response(stream, fields)
            )
            if isinstance(head, RequestHead) or head.status >= 200:
                self._begun.add(stream)
                yield head


def _split(
    fields: Iterable[tuple[bytes, bytes]],
) -> tuple[dict[bytes, bytes], list[tuple[bytes, bytes]]]:
    """The pseudo-headers by name, and the other lines."""
    pseudo, lines = {}, []
    for name, value in fields:
        if name.startswith(b":"):
            pseudo[name] = value
        else:
            lines.append((name, value))
    return pseudo, lines


def _request(stream: int, fields: Iterable[tuple[bytes, bytes]], has_body: bool) -> RequestHead:
    """A request with the headers that HTTP/1.1 needs to carry it on."""
    pseudo, lines = _split(fields)
    names = {name for name, _ in lines}
    if len(cookies := [value for name, value in lines if name == b"cookie"]) > 1:
        lines = [
            *(line for line in lines if line[0] != b"cookie"),
            (b"cookie", b"; ".join(cookies)),
        ]
    if b"host" not in names:
        lines.insert(0, (b"host", pseudo[b":authority"]))
    if has_body and b"content-length" not in names:
        lines.append((b"transfer-encoding", b"chunked"))
    method, target = pseudo[b":method"].decode("ascii"), pseudo[b":path"].decode("ascii")
    return RequestHead(stream, method, target, Headers(lines))


def _response(stream: int, fields: Iterable[tuple[bytes, bytes]]) -> ResponseHead:
    pseudo, lines = _split(fields)
    return ResponseHead(stream, int(pseudo[b":status"]), Headers(lines))


def _fields(head: RequestHead | ResponseHead) -> list[tuple[bytes, bytes]]:
    """A head as HTTP/2 has it. h2 itself drops the headers that are about the connection."""
    headers, dropped = head.headers, [b"host", b"te"]
    if isinstance(head, RequestHead):
        pseudo = [
            (b":method", head.method.encode()),
            (b":scheme", b"https"),
            (b":authority", headers["host"].encode("latin-1")),
            (b":path", head.target.encode()),
        ]
    else:
        pseudo = [(b":status", b"%d" % head.status)]
        if head.status in (204, 304) or "transfer-encoding" in headers:
            dropped.append(b"content-length")  # it is not the length of what follows
    return pseudo + [line for line in headers.lines if line[0].lower() not in dropped]
