"""The requests of the reference job API, and what its answers mean."""

from collections.abc import Sequence
from typing import TypeVar, get_args
from urllib.parse import quote, urlencode

import msgspec

from chaoslab_clients.api import JobApi, JobHandle, JobUpdate, Route, Submission, Subscription
from chaoslab_clients.http.messages import Request, Response, Unreadable
from chaoslab_clients.http.sse import ServerEvent
from chaoslab_clients.platform import EndState

ORIGIN = "https://api.example"

_JSON = {"Content-Type": "application/json"}
_ENDS: dict[str, EndState] = {end: end for end in get_args(EndState)}
_Document = TypeVar("_Document")


class _Job(msgspec.Struct, rename="camel"):
    job_id: str = ""  # in the answer to a submit, unless that was held
    id: str = ""
    token: str | None = None

    def handle(self) -> JobHandle:
        if not (self.job_id or self.id):
            raise Unreadable("the answer names no job")
        return JobHandle(self.job_id or self.id, token=self.token)


class _Jobs(msgspec.Struct):
    jobs: list[_Job]


class _Event(msgspec.Struct, rename="camel"):
    event_id: int
    status: str
    progress: int | float

    def update(self) -> JobUpdate:
        return JobUpdate(_ENDS.get(self.status), str(self.event_id), self.progress)


class _Events(msgspec.Struct):
    events: list[_Event]


class _Message(msgspec.Struct):
    """What tells an event from a receipt. A heartbeat has neither."""

    status: str | None = None
    received: int | None = None


class ReferenceApi(JobApi):
    """The reference server's `JobApi`.

    Streams are opened with the job's token, since a page cannot give them an Authorization.
    """

    def __init__(self, authorization: str | None = None) -> None:
        self._authorization = authorization

    @property
    def _account(self) -> dict[str, str]:
        return {"Authorization": self._authorization} if self._authorization else {}

    def submit(self, submission: Submission, key: str | None, *, wait: bool) -> Request:
        headers = _JSON | self._account | submission.headers
        if key:
            headers["Idempotency-Key"] = f'"{key}"'
        upload = {"upload": "x" * submission.upload_bytes} if submission.upload_bytes else {}
        body = msgspec.json.encode(submission.body | upload)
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
        return msgspec.json.encode({"seq": number, "data": data}).decode()

    def post_messages(
        self, job: JobHandle, sender: str, first: int, data: Sequence[str]
    ) -> Request:
        messages = [{"seq": number, "data": each} for number, each in enumerate(data, first)]
        body = msgspec.json.encode({"sender": sender, "messages": messages})
        return Request(
            "POST", ORIGIN, f"/jobs/{quote(job.id)}/messages", _JSON | self._account, body
        )

    def is_answer(self, route: Route, status: int) -> bool:
        return status in (200, 202)

    def read_job(self, response: Response) -> JobHandle:
        return _read(response.body, _Job).handle()

    def read_lookup(self, response: Response) -> JobHandle | None:
        return next(map(_Job.handle, _read(response.body, _Jobs).jobs), None)

    def read_received(self, text: str | bytes) -> int | None:
        return _read(text, _Message).received

    def read_status(self, response: Response) -> JobUpdate:
        return _read(response.body, _Event).update()

    def read_event(self, event: ServerEvent) -> JobUpdate | None:
        return self.read_message(event.data)

    def read_long_poll(self, response: Response) -> list[JobUpdate]:
        return [event.update() for event in _read(response.body, _Events).events]

    def read_message(self, text: str) -> JobUpdate | None:
        return _read(text, _Event).update() if _read(text, _Message).status else None


def _get(job: JobHandle, route: str, headers: dict[str, str], **parameters: str | None) -> Request:
    given = {name: value for name, value in parameters.items() if value}
    query = f"?{urlencode(given)}" if given else ""
    return Request("GET", ORIGIN, f"/jobs/{quote(job.id)}{route}{query}", headers)


def _read(content: str | bytes, shape: type[_Document]) -> _Document:
    """Whatever is not the document that was asked for, such as a portal's page, is Unreadable."""
    try:
        return msgspec.json.decode(content, type=shape)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise Unreadable(f"the answer is not the API's: {error}") from None
