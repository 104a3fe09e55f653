"""One caller under many credentials, and many callers under none."""

import base64
import hmac
import json
import string
import time
import uuid
from random import Random

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from chaoslab_server import jwt_subject
from chaoslab_server.http.access import digest
from chaoslab_server.http.random_keys import looks_random
from server.wire import ANN, BO, ServerEnd, running

RANDOM_KEY = {"Idempotency-Key": "1b4e28ba-2fa1-41d2-883f-0016d3cca427"}
SHORT_KEY = {"Idempotency-Key": "1"}
NOW = 1798861641
BASE36 = string.digits + string.ascii_lowercase
SHARED = "a secret that is shared with the issuer"


def jobs_made(log):
    return sum(entry.event.id == 1 for entry in log)


def bearer(key=SHARED, algorithm="HS256", **claims):
    return {"Authorization": f"Bearer {jwt.encode(claims, key, algorithm)}"}


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def public_pem(private):
    return private.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


async def test_the_schemes_case_makes_no_other_caller_but_the_tokens_does(client, autojump_clock):
    first = await client.post({}, ANN | SHORT_KEY)
    for spelling in ("bearer ann", "BEARER  ann", "Bearer\tann"):
        assert await client.post({}, {"Authorization": spelling} | SHORT_KEY) == first
    assert (await client.get("/jobs/job1", {"Authorization": "Bearer Ann"})).status == 404


async def test_what_was_stored_under_another_spelling_stays_its_owners(store, autojump_clock):
    old = {"Authorization": "bearer ann"}
    async with running(store, account=lambda headers: headers["Authorization"]) as client:
        await client.post({"poison": "crash"}, old | SHORT_KEY, to="/jobs/sync")
    assert store.job("job1").owner == digest("bearer ann")
    async with running(store) as client:
        assert (await client.get("/jobs/job1", old)).status == 200
        assert (await client.post({"poison": "crash"}, ANN | SHORT_KEY)).json["jobId"] == "job1"
        assert len((await client.get("/dead-letters", ANN)).json["deadLetters"]) == 1


@pytest.mark.parametrize(("before", "after"), [(ANN, BO), (ANN, {}), ({}, ANN)])
async def test_a_random_key_under_another_credential_is_refused(
    client, log, before, after, autojump_clock
):
    first = await client.post({}, before | RANDOM_KEY)
    for body, route in [({}, "/jobs"), ({}, "/jobs/sync"), ({"sent": "again"}, "/jobs")]:
        refusal = await client.post(body, after | RANDOM_KEY, to=route)
        assert refusal.is_problem(422)
        assert b"job1" not in refusal.body
    assert (await client.post({}, before | RANDOM_KEY), jobs_made(log)) == (first, 1)
    autojump_clock.jump(86400)
    assert (await client.post({}, after | RANDOM_KEY)).status == 202


@pytest.mark.parametrize(
    "key",
    [
        *("1", "order-7", "checkout_order_12345", "INV-2027-000123", "user42Order7"),
        *("customer-42-subscription-2027-01-02", "2027-01-02T03:47:21Z", "1798861641000"),
        *("a" * 32, f"{1:032}", str(uuid.UUID(int=1)), "my-idempotency-key"),
        *("order-1000123", "checkout_retry_2", "2027-01-02"),
    ],
)
async def test_a_key_that_two_may_pick_blocks_and_reveals_nothing(client, key, autojump_clock):
    replies = [await client.post({}, caller | {"Idempotency-Key": key}) for caller in (ANN, BO)]
    assert [reply.json["jobId"] for reply in replies] == ["job1", "job3"]


def base36(bits, length=11):
    """As Math.random().toString(36).slice(2) is."""
    number = int.from_bytes(bits)
    return "".join(BASE36[number // 36**place % 36] for place in range(length))


@pytest.mark.parametrize(
    ("draw", "most_missed"),
    [
        (lambda bits: str(uuid.UUID(bytes=bits, version=4)), 0),
        (lambda bits: f"order-{uuid.UUID(bytes=bits)}".upper(), 0),
        (bytes.hex, 0),
        (lambda bits: str(int.from_bytes(bits)), 0),
        (lambda bits: base64.b32encode(bits).decode(), 1),
        (lambda bits: base64.urlsafe_b64encode(bits).decode(), 2),
        (base36, 5),
        (lambda bits: f"order_{base36(bits, 9)}", 15),
        (lambda bits: f"{NOW}123-{base36(bits, 5)}", 0),
        (lambda bits: f"{NOW}123{base36(bits)}", 0),
        (lambda bits: f"{NOW}123-{bits[0] + 100}", 0),
        (lambda bits: f"{int.from_bytes(bits) % 10**16:016}", 5),
    ],
)
def test_random_keys_are_known_as_such(draw, most_missed):
    random = Random(1)
    keys = [draw(random.randbytes(16)) for _ in range(1000)]
    assert sum(not looks_random(key, NOW) for key in keys) <= most_missed


@pytest.mark.parametrize(
    "key", ["mabel123-0.kudoremi4ta-0.wenibalo7pu", "1798864585723-eckeni0vbo5", "eckeni0vbo5"]
)
def test_so_are_those_that_happen_to_be_pronounceable(key):
    assert looks_random(key, NOW)


@pytest.mark.parametrize(
    "key",
    [
        *("exportjob1", "createPdfJob", "user42order7", "txn-xlsx-csv-12", "k8s-s3-job-1"),
        *("bestellung-7", "2027Q1-report", "thumbnail-1920x1080", "20270102034721"),
        "https://example.test/orders/7",
        *(f"order-{NOW}123", f"{NOW}.123456", f"{NOW}123456", f"{NOW}123456789"),
    ],
)
def test_words_counters_and_times_are_not_random(key):
    assert not looks_random(key, NOW)


@pytest.mark.parametrize("key", [SHORT_KEY, RANDOM_KEY])
async def test_a_refreshed_jwt_gets_the_same_job_and_another_subject_its_own(
    store, key, autojump_clock
):
    async with running(store, account=jwt_subject(SHARED)) as client:
        first = await client.post({}, bearer(sub="ann", jti="1") | key)
        assert await client.post({}, bearer(sub="ann", jti="2") | key) == first
        for other in (bearer(sub="bo"), bearer(sub="ann", iss="elsewhere")):
            assert (await client.get("/jobs/job1", other)).status == 404
            assert (await client.post({}, other | key)).json["jobId"] != "job1"


async def test_a_key_from_before_tokens_were_verified_makes_no_second_job(store, autojump_clock):
    for options, status in [({}, 202), ({"account": jwt_subject(SHARED)}, 422)]:
        async with running(store, **options) as client:
            assert (await client.post({}, bearer(sub="ann") | RANDOM_KEY)).status == status


async def test_a_jwt_that_does_not_hold_names_nobody(store, log, autojump_clock):
    good = {"sub": "ann", "aud": "jobs"}
    async with running(store, account=jwt_subject(SHARED, "jobs")) as client:
        for headers in (
            bearer("another secret of the same good length", **good),
            bearer(None, "none", **good),
            bearer(exp=time.time() - 3600, **good),
            bearer(**good | {"aud": "mail"}),
            bearer(**good | {"sub": ""}),
            bearer(sub="ann"),
            bearer(aud="jobs"),
            ANN,
            {"Authorization": b"Bearer \xff.\xff.\xff"},
        ):
            assert (await client.post({}, headers)).is_problem(401)
        assert log == []
        assert (await client.post({}, bearer(**good))).status == 202


@pytest.mark.parametrize(
    ("algorithm", "generate"),
    [
        ("RS256", lambda: rsa.generate_private_key(65537, 2048)),
        ("ES256", lambda: ec.generate_private_key(ec.SECP256R1())),
        ("EdDSA", ed25519.Ed25519PrivateKey.generate),
    ],
)
async def test_a_public_key_verifies_and_cannot_sign(store, algorithm, generate, autojump_clock):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    pem = public_pem(private := generate())
    signed = b".".join(encoded(json.dumps(p).encode()) for p in ({"alg": "HS256"}, {"sub": "ann"}))
    forged = b"Bearer %s.%s" % (signed, encoded(hmac.digest(pem, signed, "sha256")))
    async with running(store, account=jwt_subject(pem.decode())) as client:
        assert (await client.post({}, bearer(private, algorithm, sub="ann"))).status == 202
        assert (await client.post({}, {"Authorization": forged})).is_problem(401)


@pytest.mark.parametrize(
    "header",
    [
        *("Bearer", "bearer undefined", "Bearer null", "Bearer None", "undefined", "null"),
        *("Token", "Token undefined", "Bearer [object Promise]", "Bearer (null)", "${token}"),
        *(basic("undefined:undefined"), basic(":")),
    ],
)
async def test_a_missing_token_is_no_account_for_all_to_share(client, header, autojump_clock):
    assert (await client.post({}, {"Authorization": header})).is_problem(401)


@pytest.mark.parametrize("header", ["nullable", "Token none-7", basic("ann:"), b"Basic \xff"])
async def test_a_token_that_only_resembles_a_missing_one_is_an_owner(
    client, header, autojump_clock
):
    assert (await client.post({}, {"Authorization": header})).status == 202


@pytest.mark.parametrize(
    ("peer", "headers"),
    [
        ("192.0.2.7", {}),
        ("127.0.0.1", {"X-Forwarded-For": "192.0.2.7"}),
        ("127.0.0.1", {"Forwarded": "for=192.0.2.7"}),
    ],
)
async def test_a_caller_from_elsewhere_needs_a_credential_to_have_work_done(
    store, log, monkeypatch, peer, headers, autojump_clock
):
    monkeypatch.setattr(ServerEnd.socket, "getpeername", lambda: (peer, 2))  # in memory
    async with running(store, allow_anonymous=True) as client:
        assert (await client.post({"poison": "crash"}, headers, to="/jobs/sync")).status == 200
    async with running(store) as client:
        for route in ("/jobs", "/jobs/sync", "/dead-letters/job1/retry"):
            refusal = await client.post({}, headers | SHORT_KEY, to=route)
            assert refusal.is_problem(401)
            assert refusal.headers["www-authenticate"].startswith("Bearer")
        assert jobs_made(log) == 1
        assert (await client.get("/jobs/job1", headers)).status == 200
        assert (await client.post({}, headers | ANN)).status == 202
