import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chaoslab_clients.http.messages import MAX_BODY_BYTES, TooLarge
from chaoslab_clients.http.sse import SseParser

CASES = [
    (b"data: a\n\n", [("message", "a", "")]),
    (b"data:a\r\rdata:  b\r\n\r\n", [("message", "a", ""), ("message", " b", "")]),
    (b"data: a\r\ndata\r\ndata: b\r\n\r\n", [("message", "a\n\nb", "")]),
    (b"data\n\ndata\ndata\n\ndata:", [("message", "", ""), ("message", "\n", "")]),
    (b": comment\n\nevent: lonely\n\ndata: a\n\n", [("message", "a", "")]),
    (b"event: x\nid: 7\ndata: a\n\ndata: b\n\n", [("x", "a", "7"), ("message", "b", "7")]),
    (
        b"id: 7\n\nid: a\0b\ndata: a\n\nid\ndata: b\n\n",
        [("message", "a", "7"), ("message", "b", "")],
    ),
    (b"Data: no\ndata : no\ndata: a: b\n\n", [("message", "a: b", "")]),
    (b"\xef\xbb\xbfdata: a\n\n\xef\xbb\xbfdata: b\n\n", [("message", "a", "")]),
    ("data: é\u2028\x0b😀\n\n".encode(), [("message", "é\u2028\x0b😀", "")]),
    (b"data: \xff\n\n", [("message", "\ufffd", "")]),
    (b"data: a\n\r\ndata: b\r\n\n", [("message", "a", ""), ("message", "b", "")]),
]


def parse(chunks):
    parser = SseParser()
    return [(e.name, e.data, e.last_event_id) for chunk in chunks for e in parser.feed(chunk)]


@pytest.mark.parametrize(("stream", "expected"), CASES)
def test_every_split_gives_the_events_of_the_standard(stream, expected):
    for cut in range(len(stream) + 1):
        assert parse([stream[:cut], stream[cut:]]) == expected
    assert parse([bytes([byte]) for byte in stream]) == expected


PIECES = [b"data", b"id", b"event", b":", b" ", b"\r", b"\n", b"\r\n", b"x", b"\xc3", b"\xa9", b""]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40))
def test_chunk_boundaries_never_matter(pieces):
    assert parse(pieces) == parse([b"".join(pieces)])


def test_the_id_of_a_half_received_event_is_not_used():
    assert parse([b"id: 1\ndata: a\n\nid: 2\ndata: b\n"]) == [("message", "a", "1")]


def test_retry_takes_only_ascii_digits():
    parser = SseParser()
    parser.feed("retry: 2500\nretry: 1.5\nretry: -1\nretry: ٣\nretry\n".encode())
    assert parser.retry_ms == 2500


@pytest.mark.parametrize("piece", [b"x" * 4096, b"data: " + b"x" * 4096 + b"\n"])
def test_an_event_that_never_ends_is_refused(piece):
    with pytest.raises(TooLarge):
        parse([piece] * (MAX_BODY_BYTES // 4096 + 1))
