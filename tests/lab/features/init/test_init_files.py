"""Drafts from HAR files, OpenAPI documents and presets."""

import base64
import json
import re
from pathlib import Path

import pytest
import yaml

from chaoslab.features.init.presets import preset_names
from chaoslab.target_file.load import parse_target
from lab.features.init.drafting import URL, ScriptedApi, init, states

SITE = "https://app.invalid"


def entry(line, answer, body=None, status=200, kind="application/json", headers=(), **more):
    method, url = line.split()
    text = answer if isinstance(answer, str) else json.dumps(answer)
    content = {
        "mimeType": kind,
        "text": base64.b64encode(text.encode()).decode(),
        "encoding": "base64",
    }
    request = {"method": method, "url": url if "//" in url else SITE + url}
    request["headers"] = [{"name": name, "value": value} for name, value in headers]
    if body:
        request["postData"] = {"mimeType": "application/json", "text": json.dumps(body)}
    return {"request": request, "response": {"status": status, "content": content}, **more}


def recording(*entries, encoding="utf-8"):
    Path("a.har").write_text(json.dumps({"log": {"entries": entries}}), encoding=encoding)
    return "--har", "a.har"


SIGNED = [(":authority", "app.invalid"), ("authorization", "Bearer tok-0123456789")]
LOGIN = {"email": "ada@x.invalid", "password": "pw-s3cret"}
EVENTS = 'data: {"p": "working"}\n\ndata: {"p": "done"}\n\n'
PAGE = [
    entry("GET /", "<html>", kind="text/html"),
    entry("POST https://stats.invalid/events", {"id": "e77"}, {"seen": 1}, 202),
    entry("POST /login", {"jwt": "tok-0123456789"}, LOGIN),
    entry("POST /api/notes", {"id": 7}, {"text": "x"}, 201, headers=SIGNED),
    entry("GET /api/notes/7", {"id": 7, "text": "x"}),
    entry("POST /api/exports", {"id": 42, "shard_id": "s-9x"}, {"reference": "r1"}, headers=SIGNED),
    entry("GET /api/s-9x/poll/42?v=2&_=1", {"phase": "working"}),
    entry("GET /api/live?job=42", EVENTS, kind="text/event-stream"),
    entry("GET wss://app.invalid/ws", "", status=101, _webSocketMessages=[
        {"type": "send", "data": '{"watch": 42}'},
        *({"type": "receive", "data": json.dumps(each)} for _, each in states("working", "done")),
    ]),
    entry("GET /api/s-9x/poll/42?v=2&_=2", {"phase": "done"}),
    entry("POST /api/exports/42/cancel", {"phase": "cancelled"}),
]  # fmt: skip


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recording_gives_its_job_and_its_login_and_nothing_else(encoding):
    drafted = init(*recording(*PAGE, encoding=encoding))
    del (file := drafted.file)["status"]["failed"]
    assert file == {
        "base_url": SITE,
        "headers": {"authorization": "Bearer {token}"},
        "setup": [
            {
                "path": "/login",
                "body": {"email": "${API_EMAIL}", "password": "${API_PASSWORD}"},
                "capture": {"token": "jwt"},
            }
        ],
        "submit": {
            "path": "/api/exports",
            "body": {"reference": "{operation}"},
            "job_id": "id",
            "capture": {"shard_id": "shard_id"},
        },
        "status": {
            "path": "/api/{shard_id}/poll/{job_id}?v=2",
            "state": "phase",
            "succeeded": ["done"],
        },
        "events": {"path": "/api/live?job={job_id}", "state": "p"},
        "websocket": {"path": "/ws", "send": '{"watch": {job_id}}', "state": "status"},
    }
    assert not [each for each in ("tok-0123", "s3cret", "ada@") if each in repr(drafted)]


def test_a_recording_that_stops_early_teaches_no_success_and_a_real_job_does():
    entries = (
        entry(f"POST {URL}/jobs", {"id": "j5"}, {"rows": 5}),
        entry(f"GET {URL}/odd/j5", {"status": "started"}),
    )
    assert "started" not in init(*recording(*entries))["status"]["succeeded"]
    api = ScriptedApi({"id": "ID"}, {"/odd/ID": states("started", "finished")})
    assert init(*recording(*entries), api=api)["status"]["succeeded"] == ["finished"]


DOCUMENT = """
openapi: 3.0.3
servers: [{url: "https://{host}/v1", variables: {host: {default: app.invalid}}}]
security: [{key: []}]
paths:
  /users:
    post: {requestBody: {$ref: "other.yaml#/User"}, responses: {201: {description: Made}}}
  /metrics: {post: {responses: {202: {description: Noted}}}}
  /renders:
    post:
      parameters: [{name: Idempotency-Key, in: header, schema: {type: string, example: abc}}]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}
      responses: {202: {$ref: "#/components/responses/Render"}}
  /renders/{id}/cancel: {get: {responses: {200: {$ref: "#/components/responses/Render"}}}}
  /renders/{id}: {get: {responses: {200: {$ref: "#/components/responses/Render"}}}}
  /renders/{id}/log: {get: {responses: {200: {content: {text/event-stream: {}}}}}}
components:
  securitySchemes: {key: {type: apiKey, in: header, name: X-Api-Key}}
  responses:
    Render: {content: {application/json: {schema: {$ref: "#/components/schemas/Render"}}}}
  schemas:
    Order:
      allOf: [{required: [day, country], properties: {day: {example: 2025-03-01}}}]
      required: [frames]
      properties: {frames: {type: integer, minimum: 24}, country: {enum: [NO, SE]}, more: {}}
    Render:
      properties:
        owner_id: {type: string}
        id: {type: string}
        parent: {$ref: "#/components/schemas/Render"}
        state: {enum: [ready, rendering, finished, crashed]}
"""


def test_a_document_gives_its_job():
    Path("a.yaml").write_text(DOCUMENT, encoding="utf-8-sig", newline="\r\n")
    drafted = init("--openapi", "a.yaml")
    assert drafted["base_url"] == f"{SITE}/v1"
    assert drafted["headers"] == {"X-Api-Key": "${API_KEY}"}
    assert drafted["submit"]["headers"] == {"Idempotency-Key": "{key}"}
    assert drafted["submit"]["body"] == {"day": "2025-03-01", "frames": 24, "country": "NO"}
    assert drafted["submit"]["job_id"] == "id"
    assert drafted["status"] == {
        "path": "/renders/{job_id}",
        "state": "state",
        "succeeded": ["finished"],
        "failed": ["crashed"],
    }
    assert drafted["events"]["path"] == "/renders/{job_id}/log"
    assert "leads outside the document" in init("--openapi", "a.yaml", "--submit", "/users").said


def test_a_fetched_document_leads_to_no_other_origin(monkeypatch):
    monkeypatch.setenv("API_KEY", "k-123456")
    document = json.loads(json.dumps(yaml.safe_load(DOCUMENT), default=str))
    routes = {"/spec": document, "/v1/renders/ID": states("ready", "finished", key="state")}
    api = ScriptedApi({"id": "ID"}, routes)
    assert "not this machine" in init("--openapi", f"{SITE}/spec", api=api).said
    assert not api.asked
    drafted = init("--openapi", f"{URL}/spec", api=api)
    assert all(each.url.startswith(URL) for each in api.asked)
    assert drafted.check(ScriptedApi({"id": "ID"}, routes)).status == 0


def har_of(*entries):
    return json.dumps({"log": {"entries": entries}})


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("--har", "", "it is empty"),
        ("--har", har_of(*PAGE)[:900], "cut short"),
        ("--har", "PK\3\4", "archive"),
        ("--har", "[]", "not HAR"),
        ("--har", "[" * 100_000, "not HAR"),
        ("--har", har_of(PAGE[0]), "no POST, PUT or PATCH"),
        ("--har", har_of(entry("POST /jobs", {}, status=401)), "the last got 401"),
        ("--har", har_of(*PAGE[2:5]), "POST /login, POST /api/notes"),
        ("--openapi", "<!doctype html>", "HTML"),
        ("--openapi", "a: [\nb: }", "line 2"),
        ("--openapi", "a: " + "[" * 100_000, "nesting depth"),
        ("--openapi", "swagger: '2.0'", "Swagger 2"),
        ("--openapi", har_of(), "use --har"),
        ("--openapi", "openapi: 3.1.0", "no `paths`"),
        ("--openapi", "{openapi: 3.1.0, paths: {/a: {post: 3}}}", "does not have the form"),
        ("--openapi", "{openapi: 3.1.0, paths: {/a: {post: {}}, /b: {post: {}}}}", "--submit"),
        ("--openapi", DOCUMENT.replace("schemas/Order", "Nope"), '"#/components/Nope" leads to'),
    ],
    ids=lambda text: text[:20],
)
def test_a_file_that_cannot_be_used_gets_its_cause(option, text, cause):
    Path("file").write_text(text)
    drafted = init(option, "file")
    assert (drafted.status, drafted.text) == (2, "")
    assert drafted.said.startswith("chaoslab: file: ")
    assert cause in drafted.said


def test_every_preset_loads_and_starts_nothing():
    Path("rows.csv").touch()
    assert {"mcp", "a2a", "gradio", "langgraph", "fastapi", "socketio"} <= {*preset_names()}
    for name in preset_names():
        text = init("--preset", name).text
        environment = dict.fromkeys(re.findall(r"\$\{(\w+)", text), "a-value")
        assert not parse_target(text, name, environment).start
    assert 'Did you mean "gradio"' in init("--preset", "gradoi").said
