"""The requests that logins, uploads and JSON-RPC make, and the files that are refused."""

import json
from base64 import b64encode
from email import message_from_bytes, policy
from random import Random
from urllib.parse import parse_qs, quote

import pytest

from chaoslab.errors import UsageError
from chaoslab.features.proxy.routes import require_recognisable
from chaoslab.systems.target.session import Session
from chaoslab.target_file.account import StepAnswer
from chaoslab.target_file.api import TargetApi
from chaoslab.target_file.load import parse_target
from chaoslab_clients.api import JobHandle, Submission
from chaoslab_clients.http.events import Headers
from chaoslab_clients.http.json_lines import JsonParser
from chaoslab_clients.http.messages import Request, Response, TooLarge

TOP = 'base_url = "http://localhost:9"\n'
SUBMIT = '[submit]\npath = "/jobs"\njob_id = "id"\n'
NAMED = SUBMIT + 'body = { name = "{operation}" }\n'
STATES = 'state = "state"\nsucceeded = "done"\n'
STATUS = '[status]\npath = "/jobs/{job_id}"\n' + STATES
EVENTS = '[events]\npath = "/jobs/{job_id}/events"\n' + STATES
LOGIN = '[[setup]]\npath = "/login"\ncapture = { token = "token" }\n'
LOG = '[executions]\nfile = "jobs.log"\nstarted = "start * {operation}"\n'
TAP = Submission("d0-1", {})
TOKEN = 'a+b/c"d&e=Zq81xw'


@pytest.fixture
def load(tmp_path):
    return lambda text: parse_target(TOP + text, "api.toml", {"PW": "hunter2x"}, tmp_path)


def logged_in(target):
    api = TargetApi(target, "salt")
    answer = StepAnswer(Response(Request("POST", target.origin, "/login"), 200, {}))
    answer.add(json.dumps({"token": TOKEN}).encode())
    api.account.take(0, answer)
    return api


def test_a_captured_value_is_escaped_for_where_it_goes_and_shown_nowhere(load):
    submit = SUBMIT.replace("/jobs", "/jobs?t={token}") + 'headers = { X-T = "{token}" }\n'
    for key, read in (("body", json.loads), ("form", lambda body: parse_qs(body.decode()))):
        api = logged_in(load(LOGIN + submit + key + ' = { t = "{token}" }\n' + STATUS))
        request = api.submit(TAP, "key")
        sent = api.account.signed(request)
        assert read(sent.body)["t"] in (TOKEN, [TOKEN])
        assert parse_qs(sent.target.partition("?")[2]) == {"t": [TOKEN]}
        assert sent.credentials["X-T"] == TOKEN
        assert "Zq81xw" not in repr(request) + api.target.redact(repr(sent))


def test_devices_take_the_users_in_turn(load):
    users = '[[users]]\nname = "ada"\npw = "${PW}"\n[[users]]\nname = "bob"\npw = "typed-word"\n'
    target = load(users + SUBMIT + 'body = ["{name}", "{pw}", "{user}"]\n' + STATUS)
    sent = [json.loads(TargetApi(target, "s", n).submit(TAP, None).body) for n in range(3)]
    assert [name for name, _, _ in sent] == ["ada", "bob", "ada"]
    assert len({own for _, _, own in sent}) == 3
    assert target.redact("ada hunter2x typed-word") == "ada ${PW} [pw]"


def test_cookies_go_where_a_browser_would_send_them(load):
    target = load('headers = { Cookie = "theme=dark; sid=old" }\n' + SUBMIT + STATUS)
    api, other = TargetApi(target, "salt"), TargetApi(target, "salt", 1)
    request = api.status(JobHandle("1"))

    def sent_after(*cookies):
        lines = [(b"Set-Cookie", each.encode()) for each in cookies]
        api.account.heard(Response(request, 200, Headers(lines)))
        return api.account.signed(request).credentials["Cookie"]

    cookies = "sid=Zq81xwZq81; Path=/; Secure; Domain=localhost", "x=1; Path=/other"
    assert sent_after(*cookies) == "theme=dark; sid=Zq81xwZq81"
    assert other.account.signed(request) == request
    assert target.redact("bad Zq81xwZq81") == "bad [cookie]"
    assert sent_after("sid=; Path=/; Domain=localhost; Max-Age=0") == "theme=dark; sid=old"


def test_an_upload_is_multipart_and_the_same_each_time(load, tmp_path):
    (tmp_path / "rows.csv").write_bytes(content := b"a,b\r\n--\xff\x00")
    files = 'form = { label = "{operation}" }\nfiles = { data = "rows.csv" }\n'
    api = TargetApi(load(SUBMIT + files + STATUS), "salt")
    request = api.submit(TAP, "key")
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + request.body, policy=policy.HTTP).iter_parts()
    assert [(each.get_filename(), each.get_payload(decode=True)) for each in parts] == [
        (None, b"chaoslab-salt-d0-1"),
        ("rows.csv", content),
    ]
    assert request == api.submit(TAP, "key")
    (tmp_path / "rows.csv").write_bytes(bytes(600_000))
    with pytest.raises(UsageError, match="over 512 KiB"):
        load(SUBMIT + files + STATUS)


def test_graphql_keeps_its_fields_that_are_named_as_placeholders(load):
    target = load(SUBMIT + 'body = ["mutation { start {uuid} }", "{uuid}"]\n' + STATUS)
    query, own = json.loads(TargetApi(target, "salt").submit(TAP, None).body)
    assert (query, len(own)) == ("mutation { start {uuid} }", 36)


def test_a_route_may_lie_under_a_url_of_the_answer(load):
    events = '[events]\nurl = "header:Location"\nappend = "events"\n' + STATES
    api = TargetApi(load(SUBMIT + events), "salt")
    answer = Response(api.submit(TAP, "key"), 202, {"location": "/j/7/?v=1"}, b'{"id": 7}')
    assert api.events(api.read_job(answer), "", header_allowed=True).target == "/j/7/events?v=1"


def test_each_of_many_learnt_secrets_is_hidden_in_any_form(load):
    redact = load(SUBMIT + STATUS).redact
    tokens = [b64encode(Random(number).randbytes(18)).decode() for number in range(2000)]
    for token in tokens:
        redact.learn(token, "[token]")
    for token in tokens[::40]:
        assert redact(f"/a/{quote(token, safe='')}/b") == "/a/[token]/b"
        assert redact(b64encode(token.encode()).decode()) == "[token]"


def test_a_captured_id_is_hidden_without_garbling_one_that_starts_as_it_does(load):
    thread, run = (f"01a2b3c4-d5e6-7f00-8000-0000{end}" for end in ("aaaa1111", "bbbb2222"))
    api = TargetApi(load(SUBMIT + 'capture = { thread_id = "t" }\n' + STATUS), "salt")
    body = json.dumps({"id": run, "t": thread}).encode()
    api.read_job(Response(api.submit(TAP, "key"), 200, {}, body))
    assert api.target.redact(f"/{thread}/{run}") == f"/[thread_id]/{run}"


@pytest.mark.parametrize(
    ("code", "text", "status"),
    [(-32001, "No task", 404), (1, "Job not found", 404), (-32601, "Method not found", 200)],
)
async def test_a_json_rpc_error_may_say_that_a_job_is_gone(load, code, text, status):
    session = Session(load(SUBMIT + STATUS))
    body = json.dumps({"jsonrpc": "2.0", "error": {"code": code, "message": text}}).encode()
    answer = Response(session.api.status(JobHandle("1")), 200, {}, body)
    with pytest.raises(UsageError, match="a JSON-RPC error") as caught:
        session.read("status", answer, session.api.read_status)
    assert caught.value.status == status


def test_json_lines_are_whole_however_they_are_cut():
    text = '\ufeff{"a": "é"}\r\n\n{"b": 2}'.encode()
    for cut in range(1, len(text)):
        parser = JsonParser(lines=True)
        events = [e for part in (text[:cut], text[cut:], b"") for e in parser.feed(part)]
        assert [event.data for event in events] == ['{"a": "é"}', "", '{"b": 2}']
    with pytest.raises(TooLarge):
        JsonParser(lines=True).feed(bytes(2 << 20))


async def test_a_log_is_read_by_whole_lines_and_names_even_when_it_is_begun_anew(load, tmp_path):
    log, line = tmp_path / "jobs.log", "start of chaoslab-salt-d0-1"
    log.write_text(f"{line}\n")  # an earlier command's
    session = Session(load(NAMED + STATUS + LOG), "salt")
    with log.open("a") as file:
        file.write(f'{line}0\nre{line}\n{{"say": "\x1b[32m{line}\x1b[0m"}}\n{line}')
    assert session.logged("d0-1").started == 1
    log.write_text(f"{line}.\n" + "a longer log than before\n" * 20)
    assert (session.logged("d0-1").started, session.logged("d0-10").started) == (2, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SUBMIT, r"\[status\] is missing. An API without one needs"),
        (SUBMIT + "stream = true\n" + STATUS, r"needs \[events\]"),
        (SUBMIT + 'method = "get"\n' + STATUS, "since it makes a job"),
        (SUBMIT + STATUS + 'method = "GET"\nbody = {}\n', "a GET has no body"),
        (SUBMIT + EVENTS.replace("/{job_id}", ""), "never says which job"),
        (SUBMIT + EVENTS.replace("{job_id}", "{operation}"), "never says which job"),
        ('[submit]\npath = "/"\nstream = true\n' + EVENTS, "needs `job_id`"),
        (SUBMIT + 'files = { f = "none.csv" }\n' + STATUS, "no file none.csv"),
        (SUBMIT + 'capture = { key = "k" }\n' + STATUS, "has a meaning already"),
        (LOGIN + SUBMIT + 'body = "{tokn}"\n' + STATUS, 'Did you mean "token"'),
        (LOGIN.replace("/login", "/{token}") + SUBMIT + STATUS, "no earlier step captures"),
        ("[[users]]\na = 1\n[[users]]\nb = 1\n" + SUBMIT + STATUS, "the same keys"),
        (SUBMIT + STATUS + LOG, r"\[submit\] needs \{operation\}"),
        (NAMED + STATUS + LOG + 'count = "n"\n', "a log or a route"),
        (NAMED + STATUS + LOG + 'failed = "over"\n', r"needs \{operation\}"),
        (NAMED + STATUS + LOG + 'failed = "no {operation}"\n', "needs `succeeded`"),
    ],
)
def test_a_file_that_cannot_work_is_refused(load, text, message):
    with pytest.raises(UsageError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SUBMIT + EVENTS, r"no \[status\]"),
        (SUBMIT + "stream = true\n" + STATUS + EVENTS, "answers with a stream"),
        (SUBMIT + '[status]\npath = "/"\nbody = ["{job_id}"]\n' + STATES, "neither its path"),
        (NAMED + STATUS.replace("{job_id}", "{operation}"), "a real app does not send"),
    ],
)
def test_the_proxy_refuses_what_it_cannot_judge(load, text, message):
    with pytest.raises(UsageError, match=message):
        require_recognisable(load(text))
