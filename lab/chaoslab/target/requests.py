"""The requests that a target file describes."""

import hashlib
import json
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from chaoslab.target.model import Follow, Target
from chaoslab.target.selector import STATUS, as_text
from chaoslab.target.template import PLACEHOLDERS, Values, add_query, fill_data, fill_path, slots
from chaoslab_clients.api import Job, Route, Submission, Subscription
from chaoslab_clients.http.messages import Request, split_url


class TargetRequests:
    """`salt` makes keys and operation names new to the target, which remembers earlier runs."""

    def __init__(self, target: Target, salt: str) -> None:
        self.target = target
        self._salt = salt

    def submit(
        self, submission: Submission, key: str | None, *, wait: bool = False, other: bool = False
    ) -> Request:
        """With `other`, it has the file's second body."""
        submit = self.target.submit
        if key is None and "key" in slots(submit.path.partition("?")[0]):
            key = uuid.uuid4().hex  # a path cannot go without, and a new key protects as little
        values = self._values(
            operation=self._name(submission.operation),
            key=key and self._salted(key),
        )
        data = fill_data(submit.other_body if other else submit.body, values)
        if submit.form:
            kind, body = "application/x-www-form-urlencoded", urlencode(list(_fields(data or {})))
        else:
            kind, body = "application/json", _message(data) or "{}"
        headers = {"Content-Type": kind, **submission.headers}
        url = self._url(submit.path, values)
        return self._request(submit.method, url, values, headers, submit.headers, body.encode())

    def status(self, job: Job) -> Request:
        return self._follow("status", job, None, {})

    def events(self, job: Job, cursor: str | None, *, header_allowed: bool) -> Request:
        # Browsers accept gzip, and compression is one way that a stream gets held back.
        headers = {"Accept": "text/event-stream", "Accept-Encoding": "gzip"}
        if cursor and header_allowed and not self.target.routes["events"].has_cursor_slot:
            headers["Last-Event-ID"] = cursor
        return self._follow("events", job, cursor, headers)

    def long_poll(self, job: Job, cursor: str | None) -> Request:
        return self._follow("poll", job, cursor, {})

    def socket(self, job: Job, cursor: str | None) -> Subscription:
        follow = self.target.routes["socket"]
        request = self._follow("socket", job, cursor, {"Origin": self.target.origin})
        send = fill_data(follow.send, self._job_values(follow, job, cursor))
        return Subscription(request, follow.subprotocol, _message(send))

    def executions(self, operation: str) -> Request:
        assert self.target.executions is not None
        values = self._values(operation=self._name(operation))
        return self._request("GET", self._url(self.target.executions.path, values), values, {}, {})

    def _follow(
        self, route: Route, job: Job, cursor: str | None, headers: dict[str, str]
    ) -> Request:
        follow = self.target.routes[route]
        values = self._job_values(follow, job, cursor)
        url = (
            self._url(follow.path, values)
            if follow.path
            else add_query(job.links[route], follow.query, values)
        )
        request = self._request("GET", url, values, headers, follow.headers)
        if follow.state.text == STATUS:
            # A 303 is then the answer, and a 200 may bring the whole result.
            return replace(request, redirect_origins=(), wants_body=follow.cursor is not None)
        return request

    def _request(
        self,
        method: str,
        url: str,
        values: Values,
        plain: dict[str, str],
        own: dict[str, str],
        body: bytes = b"",
    ) -> Request:
        origin, path = split_url(url)
        shared = self.target.headers if origin == self.target.origin else {}
        headers = {"User-Agent": "chaoslab", "Accept": "application/json", **plain}
        # One of [headers] is left out of the requests that have no value for its placeholder.
        credentials = fill_data(shared | own, {**dict.fromkeys(PLACEHOLDERS), **values})
        return Request(method, origin, path, headers, body, credentials, self.target.origins)

    def _url(self, path: str, values: Values) -> str:
        return self.target.origin + self.target.prefix + fill_path(path, values)

    def _name(self, operation: str) -> str:
        return f"chaoslab-{self._salt}-{operation}"

    def _values(self, **placeholders: str | None) -> Values:
        return {**self.target.variables, **placeholders}

    def _job_values(self, follow: Follow, job: Job, cursor: str | None) -> Values:
        return self._values(job_id=job.id, cursor=cursor or follow.first_cursor)

    def _salted(self, key: str) -> str:
        digest = hashlib.sha256(f"{self._salt}/{key}".encode()).digest()
        return str(uuid.UUID(bytes=digest[:16], version=4))


def _message(data: Any) -> str | None:
    """Text is sent as it stands, and anything else as JSON."""
    return data if data is None or isinstance(data, str) else json.dumps(data)


def _fields(data: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """A table inside a form is written `outer[inner]`, and a list repeats its name."""
    if isinstance(data, dict):
        for inner, part in data.items():
            yield from _fields(part, f"{name}[{inner}]" if name else inner)
    elif isinstance(data, list):
        for part in data:
            yield from _fields(part, name)
    else:
        yield name, as_text(data)
