from random import Random

import pytest
from hyperframe.frame import Frame

from chaoslab_clients.http.events import (
    Data,
    EndOfMessage,
    Headers,
    ProtocolError,
    RequestHead,
    ResponseHead,
    StreamReset,
)
from chaoslab_clients.http.http2 import MOST_STREAMS, REQUEST_WINDOW, Http2Client, Http2Server


class Pair:
    """A client and a server, with the bytes that are on their way between them."""

    def __init__(self, window=1 << 20):
        self.up, self.down = bytearray(), bytearray()
        self.client = Http2Client(self.up.extend, window)
        self.server = Http2Server(self.down.extend)
        self.to_server(), self.to_client(), self.to_server()

    def request(self, method="GET", body=b"", **headers):
        stream = self.client.new_stream()
        head = RequestHead(stream, method, "/", Headers.of({"Host": "a"} | headers))
        self.client.send(head, Data(stream, body), EndOfMessage(stream))
        return stream

    def answer(self, stream, body=b"", status=200, ends=True, headers=None):
        head = ResponseHead(stream, status, Headers.of(headers or {}))
        self.server.send(head, Data(stream, body), *[EndOfMessage(stream)][:ends])

    def to_server(self):
        return _deliver(self.up, self.server)

    def to_client(self):
        return _deliver(self.down, self.client)


def _deliver(wire, codec):
    data = bytes(wire)
    wire.clear()
    if data:
        codec.receive(data)
    return list(iter(codec.next_event, None))


def frames(wire):
    names, rest = [], memoryview(bytes(wire))
    while rest:
        frame, length = Frame.parse_frame_header(rest[:9])
        names.append(type(frame).__name__.removesuffix("Frame"))
        rest = rest[9 + length :]
    return names


def size(events):
    return sum(len(event.data) for event in events if isinstance(event, Data))


def test_an_upload_goes_one_window_at_a_time():
    pair = Pair()
    stream = pair.request("POST", bytes(200_000))
    events = pair.to_server()
    assert size(events) == REQUEST_WINDOW
    assert events[0].headers["transfer-encoding"] == "chunked"  # no length was given
    while not pair.to_client() and pair.up:
        events += pair.to_server()
    assert (size(events), events[-1]) == (200_000, EndOfMessage(stream))


def test_a_response_waits_for_its_window_and_the_codec_says_so():
    pair = Pair(window=100_000)
    stream = pair.request()
    pair.to_server()
    pair.answer(stream, bytes(150_000))
    assert (size(pair.to_client()), pair.server.holds_data) == (100_000, True)
    pair.to_server()
    rest = pair.to_client()
    assert (size(rest), rest[-1], pair.server.holds_data) == (50_000, EndOfMessage(stream), False)


def test_an_abort_resets_one_stream_and_keeps_the_connection():
    pair = Pair()
    first, second = pair.request(), pair.request()
    pair.to_server()
    pair.client.abort(first)
    assert frames(pair.up) == ["RstStream"]
    pair.answer(first, b"crossed the reset", ends=False)
    assert pair.to_server() == [StreamReset(first)]
    pair.server.send(Data(first, b"after it"))
    pair.answer(second, b"hi")
    assert {event.stream for event in pair.to_client()} == {second}
    assert pair.client.has_room


def test_after_goaway_open_streams_go_on_and_later_ones_are_refused():
    pair = Pair()
    early = pair.request()
    pair.to_server()
    pair.server.go_away()
    assert frames(pair.down) == ["GoAway"]
    late = pair.request()
    assert not any(isinstance(event, RequestHead) for event in pair.to_server())
    pair.answer(early, b"hi")
    events = pair.to_client()
    assert events[0] == StreamReset(late, refused=True)
    assert events[-2:] == [Data(early, b"hi"), EndOfMessage(early)]
    assert (pair.client.has_room, pair.server.has_room) == (False, False)


def test_a_ping_is_answered_by_the_codec():
    pair = Pair()
    pair.client.ping()
    assert (frames(pair.up), pair.client.unanswered_pings) == (["Ping"], 1)
    assert pair.to_server() == pair.to_client() == []
    assert pair.client.unanswered_pings == 0


def test_a_client_keeps_to_the_servers_limit_on_streams():
    pair = Pair()
    streams = [pair.request() for _ in range(MOST_STREAMS)]
    assert not pair.client.has_room
    pair.client.abort(streams[0])
    assert pair.client.has_room


@pytest.mark.parametrize(
    ("status", "headers", "body"),
    [
        (304, {"Content-Length": "20000"}, b""),
        (200, {"Content-Length": "9", "Transfer-Encoding": "chunked"}, b"hi"),
        (200, {"Connection": "close", "Keep-Alive": "timeout=5", "TE": "gzip"}, b"hi"),
        (200, {"Set-Cookie": "x" * 250_000}, b"hi"),
    ],
    ids=["length with no body", "length and chunks", "about the connection", "large"],
)
def test_heads_that_servers_send_in_http_1_cross_whole(status, headers, body):
    pair = Pair()
    stream = pair.request()
    pair.to_server()
    pair.answer(stream, body, status, ends=False, headers=headers)
    pair.server.send(EndOfMessage(stream))
    events = pair.to_client()
    assert (events[0].status, size(events), events[-1]) == (status, len(body), EndOfMessage(stream))


def test_cookies_in_several_lines_reach_the_server_as_one():
    pair = Pair()
    stream = pair.client.new_stream()
    lines = [(b"host", b"a"), (b"cookie", b"a=1"), (b"accept", b"*/*"), (b"cookie", b"b=2")]
    pair.client.send(RequestHead(stream, "GET", "/", Headers(lines)), EndOfMessage(stream))
    head, _ = pair.to_server()
    assert [value for name, value in head.headers.lines if name == b"cookie"] == [b"a=1; b=2"]


def test_a_value_that_would_be_two_lines_in_http_1_is_refused():
    pair = Pair()
    pair.request(accept="*/*\r\nx-more: 1")
    with pytest.raises(ProtocolError, match="Illegal character"):
        pair.to_server()


@pytest.mark.parametrize("towards", ["server", "client"])
def test_damaged_bytes_raise_nothing_but_a_protocol_error(towards):
    random, errors = Random(1), 0
    for _ in range(300):
        pair = Pair()
        stream = pair.request("POST", b"{}", cookie="a=b")
        if towards == "client":
            pair.to_server()
            pair.answer(stream, b"hi", headers={"Content-Length": "2"})
            pair.server.go_away()
        wire = pair.up if towards == "server" else pair.down
        for _ in range(random.randint(1, 3)):
            wire[random.randrange(len(wire))] = random.choice((0, 1, 3, random.randrange(256)))
        try:
            pair.to_server() if towards == "server" else pair.to_client()
        except ProtocolError:
            errors += 1
    assert errors > 50
