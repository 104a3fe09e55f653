import gzip
import zlib

import pytest

from chaoslab_clients.http.content_encoding import Decoder, decoded
from chaoslab_clients.http.messages import MAX_BODY_BYTES, Request, Response, TooLarge, Unreadable

TWO_MEMBERS = gzip.compress(b"one, ") + gzip.compress(b"") + gzip.compress(b"two")


def body_of(data, coding="gzip"):
    request = Request("GET", "http://host", "/")
    return decoded(Response(request, 200, {"content-encoding": coding}, data)).body


@pytest.mark.parametrize("coding", ["gzip", "GZip", "x-gzip", "identity, gzip"])
def test_every_member_is_read(coding):
    assert body_of(TWO_MEMBERS + b"\0\0", coding) == b"one, two"


def test_the_body_may_be_split_anywhere():
    for cut in range(len(TWO_MEMBERS)):
        decoder = Decoder({"content-encoding": "gzip"})
        parts = [*decoder.parts(TWO_MEMBERS[:cut]), *decoder.parts(TWO_MEMBERS[cut:])]
        decoder.finish()
        assert b"".join(parts) == b"one, two"
        assert all(parts)


def test_what_was_flushed_comes_out_at_once_and_in_small_parts():
    packer = zlib.compressobj(wbits=31)
    flushed = packer.compress(bytes(5_000_000)) + packer.flush(zlib.Z_SYNC_FLUSH)
    sizes = [len(part) for part in Decoder({"content-encoding": "gzip"}).parts(flushed)]
    assert (sum(sizes), max(sizes)) == (5_000_000, 1 << 16)


@pytest.mark.parametrize("missing", [1, 8, 12, len(TWO_MEMBERS) - 1])
def test_a_body_that_stops_early_is_not_whole(missing):
    with pytest.raises(Unreadable, match="stops before its end"):
        body_of(TWO_MEMBERS[:-missing])


@pytest.mark.parametrize(
    ("coding", "data"), [("gzip", b"plain"), ("br", b"x"), ("gzip, gzip", TWO_MEMBERS)]
)
def test_what_cannot_be_decoded_is_refused(coding, data):
    with pytest.raises(Unreadable):
        body_of(data, coding)


@pytest.mark.parametrize(
    ("coding", "data"), [("", b"x"), ("identity", b"x"), ("none", b"x"), ("gzip", b""), ("br", b"")]
)
def test_what_needs_no_decoding_passes(coding, data):
    assert body_of(data, coding) == data


def test_a_body_that_swells_is_refused():
    with pytest.raises(TooLarge):
        body_of(gzip.compress(bytes(MAX_BODY_BYTES + 1)))
