"""The requests of the reference job API, and what its answers mean."""

import json
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from chaoslab_clients.http import Request, Response
from chaoslab_clients.platform import EndState

HOST = "api.example"


@dataclass(frozen=True)
class Submission:
    """What a tap asks for."""

    operation: str
    body: dict[str, Any]
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Update:
    """News of a job. `cursor` is where to resume after it."""

    job: str
    cursor: str
    progress: float
    end: EndState | None


def submit(submission: Submission, key: str | None, *, wait: bool) -> Request:
    headers = {"Content-Type": "application/json", **submission.headers}
    if key:
        headers["Idempotency-Key"] = f'"{key}"'
    body = json.dumps(submission.body, separators=(",", ":")).encode()
    return Request("POST", "/jobs/sync" if wait else "/jobs", HOST, headers, body)


def status(job: str) -> Request:
    return _get(job, "", {})


def events(job: str, cursor: str | None, *, cursor_in_query: bool) -> Request:
    headers = {"Accept": "text/event-stream"}
    if cursor and cursor_in_query:
        return _get(job, f"/events?lastEventId={quote(cursor)}", headers)
    return _get(job, "/events", headers | ({"Last-Event-ID": cursor} if cursor else {}))


def long_poll(job: str, cursor: str | None) -> Request:
    return _get(job, "/poll" if cursor is None else f"/poll?after={quote(cursor or '0')}", {})


def socket(job: str, cursor: str | None) -> Request:
    return _get(job, f"/socket?after={quote(cursor)}" if cursor else "/socket", {})


def read_job_id(response: Response) -> str:
    return str(json.loads(response.body)["jobId"])


def read_status(response: Response) -> Update:
    return _update(json.loads(response.body))


def read_long_poll(response: Response) -> list[Update]:
    return [_update(event) for event in json.loads(response.body)["events"]]


def read_message(text: str) -> Update | None:
    """Of SSE or WebSocket. None is a heartbeat."""
    message = json.loads(text)
    return _update(message) if "status" in message else None


def _get(job: str, route: str, headers: dict[str, str]) -> Request:
    return Request("GET", f"/jobs/{quote(job)}{route}", HOST, headers)


def _update(document: dict[str, Any]) -> Update:
    state = document["status"]
    end = state if state in ("completed", "failed") else None
    return Update(document["id"], str(document["eventId"]), document["progress"], end)
