"""URLs, keys and job IDs in a real app's bytes."""

import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaoslab.features.proxy.anonymise import SubmitBody
from chaoslab.features.proxy.translator import Addresses
from chaoslab.target_file.load import parse_target
from chaoslab.target_file.matcher import ParsedRequest, RouteMatcher, is_echo
from chaoslab_clients.http.events import Headers, RequestHead

REWRITTEN = [
    ("https://api.test/a", "http://proxy:1/a"),
    ("wss://API.test:443", "ws://proxy:1"),
    ('"https:\\/\\/api.test\\/a"', '"http:\\/\\/proxy:1\\/a"'),
    ('src="//api.test/a"', 'src="//proxy:1/a"'),
    ("see https://api.test.", "see http://proxy:1."),
    *((same, same) for same in ("http://api.test/", "https://api.test:8443", "//api.test.example")),
]


@given(st.lists(st.sampled_from(REWRITTEN), min_size=1), st.integers(1, 40))
def test_only_the_targets_origin_is_rewritten_wherever_the_stream_is_cut(pairs, size):
    text, expected = (" ".join(side).encode() for side in zip(*pairs, strict=True))
    addresses = Addresses("https://api.test", b"http://proxy:1")
    parts = [addresses.in_stream(text[at : at + size]) for at in range(0, len(text), size)]
    assert b"".join(parts) + addresses.in_stream(b"", last=True) == expected
    assert addresses.in_whole(text) == expected


def test_an_event_is_not_held_back_and_loopback_has_several_names():
    event = Addresses("http://127.0.0.1:30", b"http://p").in_stream(
        b"data: http://localhost:30\n\n"
    )
    assert event == b"data: http://p\n\n"


def test_urls_take_the_scheme_of_a_proxy_with_tls():
    text = rb"http://api.test/a ws://api.test/b HTTP:\/\/api.test //api.test https://api.test"
    expected = rb"https://p/a wss://p/b HTTPs:\/\/p //p https://api.test"
    assert Addresses("http://api.test", b"https://p").in_whole(text) == expected


def matcher(submit='path = "/jobs"', status='path = "/jobs/{job_id}"'):
    text = f"""
        base_url = "http://127.0.0.1:1/v1"
        [submit]
        job_id = "id"
        {submit}
        [status]
        state = "state"
        succeeded = "done"
        {status}
    """
    return RouteMatcher(parse_target(text, "test", {"TEAM": "blue"}))


def fingerprint(request, body, key):
    whole = SubmitBody(request)
    for at in range(0, len(body), 1001):
        whole.add(body[at : at + 1001])
    return whole.fingerprint(key)


def asked(path, method="POST", **headers):
    return ParsedRequest.of(RequestHead(1, method, path, Headers.of({"Host": "a"} | headers)))


@pytest.mark.parametrize(
    ("submit", "request_for"),
    [
        ('path = "/jobs/{key}"', lambda key: (asked(f"/v1/jobs/{key}"), "")),
        ('path = "/${TEAM}?k={key}"', lambda key: (asked(f"/v1/blue/?a=1&k={key}"), "")),
        (
            'path = "/j"\nheaders.Once = "k-{key}"',
            lambda key: (asked("/v1/j", once=f"k-{key}"), ""),
        ),
        ('path = "/j"\nbody.a = ["{key}"]', lambda key: (asked("/v1/j"), f'{{"a": ["{key}"]}}')),
        ('path = "/j"\nform.a.b = "{key}"', lambda key: (asked("/v1/j"), f"a%5Bb%5D={key}")),
    ],
)
def test_a_key_is_found_where_the_file_puts_it_and_left_out_of_the_body(submit, request_for):
    prints = set()
    for key in ("first-key", "second-key"):
        request, body = request_for(key)
        assert matcher(submit).is_submit(request)
        assert matcher(submit).key(request, body.encode()) == key
        prints.add(fingerprint(request, body.encode(), key))
    assert len(prints) == 1


@pytest.mark.parametrize(
    ("job", "key", "echoed"),
    [
        ("k1", "k1", True),
        ("task_CHECKOUT17", "checkout-17", True),
        (hashlib.sha256(b"k1").hexdigest()[:16], "k1", True),
        ("/jobs/named-by-the-app", None, True),
        ("checkout-9", "checkout-17", False),
        ("ak1b", "k1", False),
        ("7", None, False),
    ],
)
def test_an_id_that_comes_from_the_submit_is_an_echo(job, key, echoed):
    assert is_echo(job, key, asked("/v1/jobs"), b'{"id": "named-by-the-app", "n": 7}') == echoed


def test_bodies_are_equal_whatever_their_spacing_or_boundary():
    plain = asked("/v1/jobs")
    one, same, other = (
        fingerprint(plain, body, None)
        for body in (b'{"a":1,"b":2}', b'{"b": 2, "a": 1}', b'{"a":2}')
    )
    assert one == same != other
    first, second, third = (
        fingerprint(
            asked("/", **{"content-type": f"multipart/form-data; boundary={mark}"}),
            f"--{mark}\n{'0' * 2_000_000}{last}\n--{mark}--".encode(),
            None,
        )
        for mark, last in (("xxxx", 1), ("yyyyyy", 1), ("xxxx", 2))
    )
    assert first == second != third


@pytest.mark.parametrize(
    ("status", "sent", "job"),
    [
        ('path = "/{job_id}"', asked("/v1/operations/a%20b", "GET"), "operations/a b"),
        ('path = "/status?id={job_id}"', asked("/v1/status?t=1&id=7", "GET"), "7"),
        ('path = "/status"\nheaders.Job = "{job_id}"', asked("/v1/status", "GET", job="7"), "7"),
    ],
)
def test_a_job_id_is_found_where_the_file_puts_it(status, sent, job):
    assert list(matcher(status=status).follows(sent)) == [("status", job)]
