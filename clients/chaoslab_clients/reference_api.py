"""The requests of the reference job API, and what its answers mean."""

import json
from typing import Any
from urllib.parse import quote

from chaoslab_clients.api import Job, Route, Submission, Subscription, Update
from chaoslab_clients.messages import Request, Response
from chaoslab_clients.sse import ServerEvent

ORIGIN = "https://api.example"


class ReferenceApi:
    def submit(self, submission: Submission, key: str | None, *, wait: bool) -> Request:
        headers = {"Content-Type": "application/json", **submission.headers}
        if key:
            headers["Idempotency-Key"] = f'"{key}"'
        body = json.dumps(submission.body, separators=(",", ":")).encode()
        return Request("POST", ORIGIN, "/jobs/sync" if wait else "/jobs", headers, body)

    def status(self, job: Job) -> Request:
        return _get(job, "", {})

    def events(self, job: Job, cursor: str | None, *, header_allowed: bool) -> Request:
        headers = {"Accept": "text/event-stream"}
        if cursor and not header_allowed:
            return _get(job, f"/events?lastEventId={quote(cursor)}", headers)
        return _get(job, "/events", headers | ({"Last-Event-ID": cursor} if cursor else {}))

    def long_poll(self, job: Job, cursor: str | None) -> Request:
        return _get(job, "/poll" if cursor is None else f"/poll?after={quote(cursor or '0')}", {})

    def socket(self, job: Job, cursor: str | None) -> Subscription:
        return Subscription(
            _get(job, f"/socket?after={quote(cursor)}" if cursor else "/socket", {})
        )

    def is_answer(self, route: Route, status: int) -> bool:
        return status in (200, 202)

    def read_job(self, response: Response) -> Job:
        document = json.loads(response.body)
        return Job(document.get("jobId") or document["id"])

    def read_status(self, response: Response) -> Update:
        return _update(json.loads(response.body))

    def read_event(self, event: ServerEvent) -> Update | None:
        return self.read_message(event.data)

    def read_long_poll(self, response: Response) -> list[Update]:
        return [_update(event) for event in json.loads(response.body)["events"]]

    def read_message(self, text: str) -> Update | None:
        message = json.loads(text)
        return _update(message) if "status" in message else None


def _get(job: Job, route: str, headers: dict[str, str]) -> Request:
    return Request("GET", ORIGIN, f"/jobs/{quote(job.id)}{route}", headers)


def _update(document: dict[str, Any]) -> Update:
    state = document["status"]
    end = state if state in ("completed", "failed") else None
    return Update(end, str(document["eventId"]), document["progress"])
