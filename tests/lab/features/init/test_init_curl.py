"""Curl commands as people paste them, and the submits that they become."""

import base64
import json
from pathlib import Path

import pytest

from lab.features.init.drafting import URL, ScriptedApi, init, post, states
from lab_runs import chaoslab

BODY = {"report": 'it\'s "Q1" é!', "rows": 5}
TEXT = json.dumps(BODY, ensure_ascii=False)
PASTED = {
    "chrome": rf"""curl '{URL}/jobs' \
  -H 'accept: */*' \
  -H 'content-type: application/json' \
  -H 'sec-ch-ua: "Chromium";v="140"' \
  -H 'user-agent: Mozilla/5.0' \
  --data-raw $'{{"report":"it\'s \\"Q1\\" \u00e9\u0021","rows":5}}' \
  --compressed""",
    "firefox": rf"""curl '{URL}/jobs' --compressed -X POST -H 'Accept-Encoding: gzip, br' """
    r"""-H 'Priority: u=0' --data-raw $'{"report":"it\'s \\"Q1\\" \xc3\xa9\041","rows":5}'""",
    "chrome for cmd": f'curl ^"{URL}/jobs^" ^\r\n  -H ^"content-type: application/json^" ^\r\n'
    r"""  --data-raw ^"^{^\^"report^\^":^\^"it's ^\^\^\^"Q1^\^\^\^" é^!^\^",^\^"rows^\^":5^}^" """,
    "older firefox for cmd": f'curl "{URL}/jobs" ^\n'
    r'''--data-raw "{""report"":""it's \\""Q1\\"" é!"",""rows"":5}"''',
    "docs": "```sh\n# Start one\n$ curl -sSXPOST \\ \n\xa0 --url 127.0.0.1:9/jobs \\\n"
    r"""  -d "{\"report\": \"it's \\\"Q1\\\" é!\", \"rows\": 5}" | jq .id""" "\n```",
    "here-document": f"curl {URL}/jobs --json @- <<'END'\n{TEXT}\nEND",
    "file": f"curl {URL}/jobs -d @body.json > answer.json",
}  # fmt: skip


def draft(command):
    return init("--curl", command, "--no-job")


@pytest.mark.parametrize("command", PASTED.values(), ids=PASTED)
def test_every_way_to_paste_one_request_gives_the_same_file(command):
    Path("body.json").write_text(json.dumps(BODY, indent=2), encoding="utf-8-sig")
    drafted = draft(command)
    assert drafted["submit"]["body"] == BODY
    assert drafted.text == draft(f"curl {URL}/jobs --json @body.json").text


def test_forms_and_uploads():
    form = draft(f"curl {URL}/jobs -d a=1+2 -d a=%26 --data-urlencode 'b=x&y z'")["submit"]["form"]
    assert form == {"a": ["1 2", "&"], "b": "x&y z"}
    part = r'--b\r\nContent-Disposition: form-data; name="'
    copied = rf"""$'{part}size"\r\n\r\né\r\n{part}doc"; filename="../a.csv"\r\n\r\n\r\n--b--\r\n'"""
    for options in (
        "-F size=é -F 'doc=@a.csv;type=text/csv'",
        f"-H 'Content-Type: multipart/form-data; boundary=b' --data-raw {copied}",
    ):
        submit = draft(f"curl {URL}/jobs {options}")["submit"]
        assert (submit["form"], submit["files"]) == ({"size": "é"}, {"doc": "a.csv"})


@pytest.mark.parametrize(
    "body",
    [
        {"template": "Dear {name}, ${cost} {key} {{x}} \\n", "n": 1},
        {"a": None, "b": "{operation}"},
        {"query": "mutation { start { id } }", "odd key": [[], {}], "n": 1.5},
        {"n": 10**30, "s": "\ud83d"},
    ],
)
def test_a_body_arrives_as_it_was_typed(body):
    api = ScriptedApi({"id": "ID"})
    assert init("--curl", post(body=json.dumps(body)), "--wait", "1s", api=api).status == 0
    assert [json.loads(each.body) for each in api.asked if each.body] == [body]


def test_credentials_are_sent_once_and_never_written(monkeypatch):
    secrets = ["hunter2-bearer", "c00kie-value", "query/key+1", "body-pass", "0a1b2c3d" * 4]
    secrets += ["url-pass", "AbCdEf0123456789AbCdEf01", "from-the-shell"]
    monkeypatch.setenv("MY_KEY", secrets[7])
    body = {"auth": {"password": secrets[3]}, "db": f"postgres://me:{secrets[5]}@db/x", "n": 1}
    command = (
        f"curl '{URL}/hooks/{secrets[6]}/jobs?api_key=query%2Fkey%2B1&fast=1' -b sid={secrets[1]} "
        f"-H 'Authorization: Bearer {secrets[0]}' -H 'X-Thing: {secrets[4]}' -H 'X-Team: blue' "
        f"-H \"X-Key: $MY_KEY\" --json '{json.dumps(body)}'"
    )
    routes = {f"/hooks/{secrets[6]}/jobs/ID": states("running", "done")}
    drafted = init("--curl", command, api=(api := ScriptedApi({"id": "ID"}, routes)))
    assert not [each for each in [*secrets, "query%2F"] if each in repr(drafted)]
    submit = next(each for each in api.asked if each.body)
    sent = f"{submit.url.replace('%2F', '/').replace('%2B', '+')} {submit.headers} {submit.body}"
    assert all(each in sent for each in secrets)
    assert drafted["headers"] == {
        "Cookie": "${API_COOKIE}",
        "Authorization": "Bearer ${API_TOKEN}",
        "X-Thing": "${API_THING}",
        "X-Team": "blue",
        "X-Key": "${MY_KEY}",
    }
    assert drafted["status"]["path"] == "/hooks/${API_PATH_SECRET}/jobs/{job_id}?api_key=${API_KEY}"
    for name in ("API_COOKIE", "API_TOKEN", "API_KEY", "API_PASSWORD", "MY_KEY"):
        assert f"  {name}: " in drafted.said


@pytest.mark.parametrize("login", [f"-u ada:s3cret {URL}", "http://ada:s3cret@127.0.0.1:9"])
def test_a_login_becomes_one_variable_and_no_refusal_shows_it(login):
    token = base64.b64encode(b"ada:s3cret").decode()
    api = ScriptedApi(({"error": f"bad {token}, which is ada:s3cret"}, 401))
    drafted = init("--curl", f"curl {login}/jobs -d a=1", api=api)
    assert drafted["headers"] == {"Authorization": "Basic ${API_BASIC_AUTH}"}
    assert api.asked[-1].headers["Authorization"] == f"Basic {token}"
    assert "answered 401" in drafted.said
    assert "s3cret" not in repr(drafted)
    assert token not in repr(drafted)


@pytest.mark.parametrize("token", ["$(touch ran)", "`touch ran`", "<YOUR_TOKEN>", "$NOT_SET"])
def test_no_job_is_made_without_a_credential_and_nothing_is_run(token):
    api = ScriptedApi({"id": "ID"})
    drafted = init("--curl", f'{post()} -H "Authorization: Bearer {token}"', api=api)
    assert "had no value" in drafted.said
    assert not api.asked
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "options",
    [
        "/jobs -H 'Idempotency-Key: fixed1' -d a=1",
        "/jobs -H 'X-Request-Id: fixed1' -d a=1",
        "/jobs?idempotency_key=fixed1 -d a=1",
        "/jobs -d clientToken=fixed1",
        "/jobs/fixed1 -X PUT -d a=1",
        """/jobs -d '{"order": {"externalId": "fixed1"}, "dedupe_key": "fixed1"}'""",
        """/jobs -d '{"reference": "fixed1", "nothing": null}'""",
        "/jobs -H 'Content-Type: text/xml' -d '<job><requestId>fixed1</requestId></job>'",
    ],
)
def test_no_key_or_reference_is_copied_into_every_submit(options):
    drafted = draft(f"curl {URL}{options}")
    assert "fixed1" not in drafted.text
    assert "{key}" in str(drafted["submit"]) or "{operation}" in str(drafted["submit"])
    assert not drafted.file.get("headers")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("wget http://x", "starts with curl"),
        ("Invoke-WebRequest -Uri x", "PowerShell"),
        ("curl -d a=1", "no URL"),
        (f"curl {URL}/jobs", "a GET request"),
        (f"curl {URL} -d 'a", "quote is never closed"),
        (f"curl {URL} -d a -H Authorization: Bearer s3cret", "Quotes were probably lost"),
        (f"curl {URL} --json {{a:s3cret}}", "should be JSON"),
        (f"curl {URL} -d @missing.json", "@missing.json: the file cannot be read"),
        (f"curl {URL} -d a --pasword=s3cret", "--pasword is not one"),
        (f"curl {URL} -d a --unix-socket x", "nothing like curl's --unix-socket"),
        (f"curl {URL} -d", "-d needs a value"),
        ("curl ftp://x -d a", "http://"),
        ("curl http://me:s3cret@localhost:99999 -d a", "port"),
    ],
)
def test_a_command_that_cannot_be_used_gets_its_cause(command, cause):
    drafted = draft(command)
    assert (drafted.status, drafted.text) == (2, "")
    assert cause in drafted.said
    assert "s3cret" not in drafted.said


def test_no_file_is_overwritten():
    Path("mine.toml").write_text("mine")
    Path("link.toml").symlink_to("elsewhere.toml")
    api = ScriptedApi({"id": "ID"})
    for name in ("mine.toml", "link.toml"):
        drafted = init("--curl", post(), "--out", name, api=api)
        assert drafted.status == 2
        assert "never overwrites" in drafted.said
    assert Path("mine.toml").read_text() == "mine"
    assert not api.asked
    assert not Path("elsewhere.toml").exists()


def test_it_takes_one_source():
    assert chaoslab("init").returncode == 2
    assert "Give one of" in chaoslab("init", "--curl", "x", "--har", "x").stderr
