"""The requests of the reference job API, and what its answers mean."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urlencode

from chaoslab_clients.api import JobHandle, JobUpdate, Route, Submission, Subscription
from chaoslab_clients.http.messages import Request, Response
from chaoslab_clients.http.sse import ServerEvent

ORIGIN = "https://api.example"

_JSON = {"Content-Type": "application/json"}
_encode = json.JSONEncoder(separators=(",", ":")).encode


class ReferenceApi:
    """The reference server's `JobApi`.

    Streams are opened with the job's token, since a page cannot give them an Authorization.
    """

    def __init__(self, authorization: str | None = None) -> None:
        self._account = {"Authorization": authorization} if authorization else {}

    def submit(self, submission: Submission, key: str | None, *, wait: bool) -> Request:
        headers = _JSON | self._account | submission.headers
        if key:
            headers["Idempotency-Key"] = f'"{key}"'
        upload = {"upload": "x" * submission.upload_bytes} if submission.upload_bytes else {}
        body = _encode(submission.body | upload).encode()
        return Request("POST", ORIGIN, "/jobs/sync" if wait else "/jobs", headers, body)

    def lookup(self, submission: Submission) -> Request:
        query = urlencode({"reference": submission.body["reference"]})
        return Request("GET", ORIGIN, f"/jobs?{query}", self._account)

    def status(self, job: JobHandle) -> Request:
        return _get(job, "", self._account)

    def events(self, job: JobHandle, cursor: str | None, *, header_allowed: bool) -> Request:
        headers = {"Accept": "text/event-stream"}
        if cursor and header_allowed:
            headers["Last-Event-ID"], cursor = cursor, None
        return _get(job, "/events", headers, token=job.token, lastEventId=cursor)

    def long_poll(self, job: JobHandle, cursor: str | None) -> Request:
        return _get(job, "/poll", self._account, after="0" if cursor == "" else cursor)

    def socket(self, job: JobHandle, cursor: str | None) -> Subscription:
        return Subscription(_get(job, "/socket", {}, token=job.token, after=cursor))

    def channel(self, job: JobHandle, sender: str | None, cursor: str | None) -> Subscription:
        after = "0" if cursor == "" else cursor
        return Subscription(_get(job, "/channel", {}, token=job.token, resume=sender, after=after))

    def channel_message(self, number: int, data: str) -> str:
        return _encode({"seq": number, "data": data})

    def post_messages(
        self, job: JobHandle, sender: str, first: int, data: Sequence[str]
    ) -> Request:
        messages = [{"seq": number, "data": each} for number, each in enumerate(data, first)]
        body = _encode({"sender": sender, "messages": messages}).encode()
        return Request(
            "POST", ORIGIN, f"/jobs/{quote(job.id)}/messages", _JSON | self._account, body
        )

    def is_answer(self, route: Route, status: int) -> bool:
        return status in (200, 202)

    def read_job(self, response: Response) -> JobHandle:
        return _job(json.loads(response.body))

    def read_lookup(self, response: Response) -> JobHandle | None:
        return next(map(_job, json.loads(response.body)["jobs"]), None)

    def read_received(self, text: str) -> int | None:
        received: int | None = json.loads(text).get("received")
        return received

    def read_status(self, response: Response) -> JobUpdate:
        return _update(json.loads(response.body))

    def read_event(self, event: ServerEvent) -> JobUpdate | None:
        return self.read_message(event.data)

    def read_long_poll(self, response: Response) -> list[JobUpdate]:
        return [_update(event) for event in json.loads(response.body)["events"]]

    def read_message(self, text: str) -> JobUpdate | None:
        message = json.loads(text)
        return _update(message) if "status" in message else None


def _get(job: JobHandle, route: str, headers: dict[str, str], **parameters: str | None) -> Request:
    query = urlencode({name: value for name, value in parameters.items() if value})
    return Request("GET", ORIGIN, f"/jobs/{quote(job.id)}{route}{query and '?'}{query}", headers)


def _job(document: dict[str, Any]) -> JobHandle:
    return JobHandle(document.get("jobId") or document["id"], token=document.get("token"))


def _update(document: dict[str, Any]) -> JobUpdate:
    state = document["status"]
    end = state if state in ("completed", "failed") else None
    return JobUpdate(end, str(document["eventId"]), document["progress"])
