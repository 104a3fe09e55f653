"""The HTTP/1.1 codec and its readers, on bytes written by hand."""

import pytest

from chaoslab_clients.http.events import (
    Data,
    EndOfMessage,
    Headers,
    ProtocolError,
    RequestHead,
    ResponseHead,
)
from chaoslab_clients.http.http1 import (
    Http1Client,
    Http1Server,
    RequestReader,
    ResponseReader,
    peek_status,
)

HOST = Headers.of({"Host": "a"})
UPGRADE = Headers.of({"Host": "a", "Upgrade": "websocket"})
GET = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"


def events(codec, data):
    codec.receive(data)
    return list(iter(codec.next_event, None))


def asking(headers=HOST, write=lambda data: None):
    client = Http1Client(write)
    client.send(RequestHead(client.new_stream(), "GET", "/", headers), EndOfMessage(1))
    return client


def ok(stream):
    head = ResponseHead(stream, 200, Headers.of({"Content-Length": "2"}), b"OK")
    return [head, Data(stream, b"hi"), EndOfMessage(stream)]


def test_headers_are_read_by_lower_case_name_and_sent_as_they_came():
    lines = [(b"Vary", b"a"), (b"ETag", b"1"), (b"vary", b"b"), (b"Etag", b"\xe9")]
    headers = Headers(lines)
    assert (headers, headers.lines) == ({"vary": "a, b", "etag": "é"}, lines)
    assert headers.without("etag").lines == lines[::2]


def test_a_pipelined_request_is_a_new_stream_once_the_last_is_answered():
    written = []
    server = Http1Server(written.append)
    assert events(server, GET + GET) == [RequestHead(1, "GET", "/", HOST), EndOfMessage(1)]
    assert not server.has_room
    server.send(*ok(1))
    assert (written, server.has_room) == ([OK], True)
    assert server.next_event() == RequestHead(2, "GET", "/", HOST)


def test_the_server_says_continue_by_itself_and_the_client_skips_it():
    written = []
    head = b"PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n"
    events(Http1Server(written.append), head)
    assert written == [b"HTTP/1.1 100 Continue\r\n\r\n"]
    assert events(asking(), written[0] + OK) == ok(1)


@pytest.mark.parametrize(
    ("response", "has_room"),
    [
        (OK, True),
        (OK[:-1], False),
        (OK.replace(b"OK", b"OK\r\nConnection: close"), False),
        (OK + OK, False),  # the second would be taken for the answer to the next request
    ],
)
def test_a_client_has_room_only_after_one_whole_response(response, has_room):
    client = asking()
    events(client, response)
    assert client.has_room == has_room


def test_an_aborted_stream_leaves_no_room():
    client = asking()
    client.abort(1)
    assert (events(client, OK), client.has_room) == ([], False)


@pytest.mark.parametrize("data", [b"", OK[:-1], b"SSH-2.0-OpenSSH\r\n\r\n"])
def test_a_response_that_is_cut_short_or_not_http_is_a_protocol_error(data):
    client = asking()
    client.receive(data)
    with pytest.raises(ProtocolError):
        events(client, b"")


def test_a_head_may_be_as_long_as_browsers_allow():
    client = asking()
    assert events(client, b"HTTP/1.1 204 \r\nSet-Cookie: " + b"x" * 100_000) == []
    assert events(client, b"\r\n\r\n")[-1] == EndOfMessage(1)
    with pytest.raises(ProtocolError):
        events(asking(), b"HTTP/1.1 204 \r\nSet-Cookie: " + b"x" * 300_000)


def test_after_101_the_data_is_the_tunnels_both_ways():
    up, down = [], []
    client, server = asking(UPGRADE, up.append), Http1Server(down.append)
    events(server, up.pop())
    server.send(ResponseHead(1, 101, Headers([])), Data(1, b"\x81\x00"))
    assert events(client, down.pop()) == [ResponseHead(1, 101, Headers([])), Data(1, b"\x81\x00")]
    client.send(Data(1, GET))
    assert events(server, up.pop()) == [Data(1, GET)]


@pytest.mark.parametrize("step", [1, 1000])
def test_the_readers_follow_pipelined_exchanges_however_they_are_cut(step):
    def read(reader, data):
        parts = (data[start : start + step] for start in range(0, len(data), step))
        return [event for part in parts for event in reader.read(part)]

    heads = read(RequestReader(), GET.replace(b"GET", b"HEAD") + GET)[::2]
    assert [(head.stream, head.method) for head in heads] == [(1, "HEAD"), (2, "GET")]
    responses = ResponseReader()
    for head in heads:
        responses.expect(head)
    found = read(responses, OK[:-2] + OK)
    assert found[:3] == [ok(1)[0], EndOfMessage(1), ok(2)[0]]
    assert (b"".join(each.data for each in found[3:-1]), found[-1]) == (b"hi", EndOfMessage(2))


def test_only_the_start_of_a_response_has_a_status_to_peek_at():
    assert [peek_status(data) for data in (OK, OK[1:], b"5\r\nhello\r\n")] == [200, None, None]


CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nh\n\r\n1\r\ni\r\n0\r\nTrailer: t\r\n\r\n"


@pytest.mark.parametrize("step", [1, 2, 1000])
@pytest.mark.parametrize(
    "rest",
    [
        CHUNKED,
        b"Content-Length: 9\r\n" + CHUNKED,
        b"Content-Length: 3\r\nContent-Length: 3\r\n\r\nh\ni",
        b"Content-Length: 3\n\nh\ni",
        # As Java's client and `curl --http2` send every first request.
        b"Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 3\r\n\r\nh\ni",
        b"Connection: Upgrade\r\nUpgrade: h2c\r\n" + CHUNKED,
    ],
)
def test_a_body_ends_where_it_should_however_it_is_framed_and_cut(rest, step):
    reader, data = RequestReader(), b"POST / HTTP/1.1\r\nHost: a\r\n" + rest + GET
    parts = (data[start : start + step] for start in range(0, len(data), step))
    _, *body, end, following, _ = [event for part in parts for event in reader.read(part)]
    assert b"".join(each.data for each in body) == b"h\ni"
    assert (end, following) == (EndOfMessage(1), RequestHead(2, "GET", "/", HOST))


@pytest.mark.parametrize(
    ("request_line", "rest"),
    [
        (b"GET / HTTP/1.1", b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"),
        (b"GET / HTTP/1.0", b"Connection: close\r\n\r\nhi"),
    ],
)
def test_an_answer_of_no_stated_length_is_framed_as_its_client_can_read(request_line, rest):
    written = []
    server = Http1Server(written.append)
    events(server, request_line + b"\r\nHost: a\r\n\r\n")
    server.send(ResponseHead(1, 200, Headers([])), Data(1, b"hi"), EndOfMessage(1))
    assert written == [b"HTTP/1.1 200 \r\n" + rest]


@pytest.mark.parametrize(
    ("target", "header"),
    [("/", {"A": "b\r\nC: d"}), ("/", {"A": "b\rc"}), ("/", {"A b": "c"}), ("/ HTTP/1.1", {})],
)
def test_no_text_can_add_to_a_head(target, header):
    with pytest.raises(ProtocolError):
        Http1Client().send(RequestHead(1, "GET", target, Headers.of({"Host": "a"} | header)))
