"""What is hidden, in which forms, and what is left alone."""

import base64
import json
from random import Random
from urllib.parse import quote

import pytest

from chaoslab.target_file.load import parse_target
from chaoslab.target_file.redactor import Redactor

FILE = """
base_url = "http://127.0.0.1:3000{prefix}"
[headers]
{headers}
[submit]
path = "/exports{query}"
job_id = "id"
{submit}
[status]
path = "/exports/{{job_id}}"
state = "phase"
succeeded = ["ready"]
[websocket]
path = "/socket/{{job_id}}"
{socket}
"""
SECRET = "hunter2"


def redactor(environment=(), **parts):
    blank = dict.fromkeys(("prefix", "headers", "query", "submit", "socket"), "")
    return parse_target(FILE.format(**blank | parts), "api.toml", dict(environment)).redact


def b64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    ("place", "typed"),
    [
        ("headers", f'Authorization = "Basic {b64("ann:hunter2")}"'),
        ("headers", f'Authorization = "basic {b64("hunter2:").rstrip("=")}"'),
        ("headers", 'Authorization = "Bearer hunter2"'),
        ("headers", 'Authorization = "Token hunter2"'),
        ("headers", 'Cookie = "theme=dark; sid=hunter2"'),
        ("headers", 'X-Context = "hunter2/{operation}"'),
        ("submit", 'headers = { X-Signature = "{operation}:hunter2" }'),
        ("socket", 'headers = { X-Context = "job={job_id};token=hunter2" }'),
        ("prefix", "/v1;jsessionid=hunter2"),
        ("query", "?v=2&api_key=hunter2"),
        ("query", "?code=hunter%32"),
        ("query", "?next=%2Fdone%3Ftoken%3Dhunter2"),
        ("submit", 'body = { user = { dbPassword = "hunter2" } }'),
        ("submit", 'other_body = { credentials = [{ type = "plain", text = "hunter2" }] }'),
        ("submit", 'body = { env = [{ name = "API_TOKEN", value = "hunter2" }] }'),
        ("submit", 'body = { callback = "https://ann:hunter2@example.test/hook" }'),
        ("submit", 'body = { callback = "https://example.test/hook?a=1&sig=hunter2" }'),
        ("submit", """body = '{"a": {"client_secret": "hunter2"}}'"""),
        ("submit", 'body = "<login><password>hunter2</password></login>"'),
        ("submit", 'body = { tokens = ["other", "hunter2"] }'),
        ("submit", 'body = { userJWTs = [["hunter2"]] }'),
        ("submit", """body = '{"apikeys": {"eu": ["other", "hunter2"]}}'"""),
        ("submit", """body = 'mutation { run(accessTokens: ["a]b", "hunter2"]) }'"""),
        ("query", "?tokens=other,hunter2"),
        ("submit", 'form = { access_token = "hunter2-{operation}" }'),
        ("socket", 'send = { payload = { Authorization = "Bearer hunter2" } }'),
        ("socket", """send = '{"id":{job_id},"authToken":"hunter2"}'"""),
    ],
)
def test_a_typed_secret_is_hidden(place, typed):
    redact = redactor(**{place: typed})
    assert SECRET not in redact(f'{{"error": "no such login: {SECRET}"}}')
    assert SECRET not in redact(f"said%20{SECRET}")
    assert b64(SECRET)[:8] not in redact(f"got {b64(SECRET)}")


def test_a_basic_password_from_the_environment_is_hidden_and_its_user_is_not():
    login = {"LOGIN": b64("exports:pä55 word")}
    redact = redactor(login, headers='Authorization = "Basic ${LOGIN}"')
    assert redact("/exports: pä55 word is wrong") == "/exports: [Authorization] is wrong"
    assert "55" not in redact(json.dumps("pä55 word") + "pä55 word".encode().decode("latin-1"))


def test_a_token_is_known_by_its_shape_under_any_name():
    in_path, in_body = "Zx81kQpL02mNvB7tYw45aa", "sk_test_0123456789abcdef"
    redact = redactor(prefix=f"/hooks/{in_path}", submit=f'body = {{ with = "{in_body}" }}')
    assert redact(f"/hooks/{in_path}/exports {in_body}") == "/hooks/[secret]/exports [token]"


@pytest.mark.parametrize(
    "encode",
    [
        lambda data: base64.b64encode(data).decode(),
        lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
        lambda data: quote(base64.b64encode(data), safe=""),
        lambda data: json.dumps(base64.encodebytes(data).decode()).replace("/", r"\/"),
        lambda data: base64.b64encode(data).decode().replace("+", r"\u002B").replace("/", "&#47;"),
    ],
)
def test_base64_leaves_nothing_that_depends_on_the_secret(encode):
    for before in range(50, 56):
        for after in range(3):
            shown = {
                Redactor({secret: "[it]"})(
                    f"got {encode(b'x' * before + secret.encode() + b'y' * after)}."
                )
                for secret in ("?>~é?>~ one ???", "a0123456789bcdef")
            }
            assert len(shown) == 1
            assert shown.pop().count("[it]") == 1


@pytest.mark.parametrize("encode", [str, quote, json.dumps, b64])
def test_a_long_part_from_either_end_is_hidden(encode):
    random = Random(1)
    for _ in range(20):
        secret = base64.b64encode(random.randbytes(33)).decode()
        redact = Redactor({secret: "[it]"})
        long, short = random.randrange(20, 44), random.randrange(8, 20)
        for before, part, after in [
            ("bad ", secret[:long], " is"),
            ("bad ", secret[-long:], " is"),
            ("bad ", secret[:short], "..."),
            ("****", secret[-short:], " is"),
        ]:
            shown = redact(encode(before + part + after))
            assert shown.count("[it]") == 1
            if encode is not b64:
                assert part[:4] not in shown
                assert part[-4:] not in shown
                assert shown.endswith(encode(after).lstrip('"'))


def test_a_shorter_part_is_hidden_where_it_stands_alone():
    redact = Redactor({"9f86d081884c7d659a2feaa0c55ad015": "[it]"})
    assert redact("key 9f86d081884c, or eaa0c55ad015") == "key [it], or [it]"


@pytest.mark.parametrize(
    ("secret", "said"),
    [
        ("export-service-key-7Hq2", "export-service failed on export-service-17"),
        ("0194f3a2-7c1e-7d40-9b1a-5e0c2f6d8a31", "job 0194f3a2-7c1f-7a02-8c55-0d9e6b3f1c77"),
        ("7Hq2-for-production", "not-for-production"),
        ("http://127.0.0.1:3000/v1", "http://127.0.0.1:3001/hook"),
    ],
)
def test_what_merely_starts_or_ends_as_a_secret_does_is_left_alone(secret, said):
    assert Redactor({secret: "[it]"})(said) == said


def test_counts_of_tokens_and_ids_in_collections_are_left_alone():
    redact = redactor(
        prefix="/sessions/20270102",
        query="?max_tokens=4096",
        submit="body = { budget_tokens = 2048, tokens = [15496, 50256] }",
    )
    said = "/sessions/20270102 4096 2048 15496"
    assert redact(said) == said


def test_secrets_that_overlap_leave_no_tail():
    assert Redactor({"abcd-efgh": "[a]", "efgh-ijkl": "[b]"})("=abcd-efgh-ijkl=") == "=[a]="


def test_ordinary_values_are_left_alone():
    project = "550e8400-e29b-41d4-a716-446655440000"
    redact = redactor(
        prefix=f"/auth/projects/{project}",
        headers='Content-Type = "application/json"\nX-Wants = "text/plain"\nX-Until = "ready"\n'
        'Api-Version = "2024-06-01"\nX-Request-Id = "export-{operation}"\nX-Key = "k3y5"',
        query="?sort_key=created&format=json",
        submit='body = { author = "dickens", max_tokens = 1024, token_type = "access", '
        'plan = "basic monthly", auth = { type = "plain" }, use_token = true }',
    )
    said = (
        f"/auth/projects/{project}/exports/export-1024 is ready, as application/json "
        "or text/plain: created 2024-06-01 by dickens, access monthly true"
    )
    assert redact(said) == said
    random = Random(1)
    for _ in range(300):
        job = base64.urlsafe_b64encode(random.randbytes(18)).decode()
        assert redact.job_name(job) == job
