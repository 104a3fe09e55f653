"""Builds the requests that a target file describes, and reads their answers. It does no I/O."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from chaoslab.target_file.model import TABLES, JobRoute, Target
from chaoslab.target_file.selector import (
    EVENT_ID,
    EVENT_NAME,
    HEADER,
    STATUS,
    Answer,
    Selector,
    as_text,
)
from chaoslab.target_file.template import (
    PLACEHOLDERS,
    Values,
    add_query,
    fill_data,
    fill_path,
    slots,
)
from chaoslab_clients.api import JobHandle, JobUpdate, Route, Submission, Subscription
from chaoslab_clients.http.messages import (
    MAX_BODY_BYTES,
    Request,
    Response,
    Unreadable,
    media_type,
    resolve,
    split_url,
)
from chaoslab_clients.http.sse import ServerEvent

_STATES_KEPT = 8
# Keys and operations' names, as `TargetApi` writes them.
_OWN_NAMES = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|chaoslab-[0-9a-z-]+")


class TargetApi:
    """A target as the clients see it.

    `salt` makes keys and operation names new to the target, which remembers earlier runs.
    With `refuses_html`, a page is no answer of a route whose state is its HTTP status.
    """

    def __init__(self, target: Target, salt: str, *, refuses_html: bool = False) -> None:
        self.target = target
        self.html_seen = False  # on such a route
        self._refuses_html = refuses_html
        self._salt = salt
        # The last few, to say why no end was recognised. None is a `state` that matched nothing.
        self.states_seen: dict[Route, dict[str | None, None]] = {route: {} for route in TABLES}

    def submit(
        self, submission: Submission, key: str | None, *, wait: bool = False, other: bool = False
    ) -> Request:
        """The request that makes a job. With `other`, it has the file's second body."""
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
        request = self._get(self._url(submit.path, values), values, headers, submit.headers)
        return replace(request, method=submit.method, body=body.encode())

    def status(self, job: JobHandle) -> Request:
        return self._job_request("status", job, None, {})

    def events(self, job: JobHandle, cursor: str | None, *, header_allowed: bool) -> Request:
        # Browsers accept gzip, and compression is one way that a stream gets held back.
        headers = {"Accept": "text/event-stream", "Accept-Encoding": "gzip"}
        if cursor and header_allowed and not self.target.routes["events"].has_cursor_slot:
            headers["Last-Event-ID"] = cursor
        return self._job_request("events", job, cursor, headers)

    def long_poll(self, job: JobHandle, cursor: str | None) -> Request:
        return self._job_request("poll", job, cursor, {})

    def socket(self, job: JobHandle, cursor: str | None) -> Subscription:
        spec = self.target.routes["socket"]
        request = self._job_request("socket", job, cursor, {"Origin": self.target.origin})
        send = fill_data(spec.send, self._job_values(spec, job, cursor))
        return Subscription(request, spec.subprotocol, _message(send))

    def executions(self, operation: str) -> Request:
        assert self.target.executions is not None
        values = self._values(operation=self._name(operation))
        return self._get(self._url(self.target.executions.path, values), values, {}, {})

    def _job_request(
        self, route: Route, job: JobHandle, cursor: str | None, headers: dict[str, str]
    ) -> Request:
        spec = self.target.routes[route]
        values = self._job_values(spec, job, cursor)
        url = (
            self._url(spec.path, values)
            if spec.path
            else add_query(job.links[route], spec.query, values)
        )
        request = self._get(url, values, headers, spec.headers)
        if spec.state.text == STATUS:
            # A 303 is then the answer, and a 200 may bring the whole result.
            return replace(request, redirect_origins=(), wants_body=spec.cursor is not None)
        return request

    def _get(self, url: str, values: Values, plain: dict[str, str], own: dict[str, str]) -> Request:
        """A GET with the lab's `plain` headers, and the file's: [headers], and a route's `own`."""
        origin, path = split_url(url)
        shared = self.target.headers if origin == self.target.origin else {}
        headers = {"User-Agent": "chaoslab", "Accept": "application/json", **plain}
        # One of [headers] is left out of the requests that have no value for its placeholder.
        credentials = fill_data(shared | own, {**dict.fromkeys(PLACEHOLDERS), **values})
        return Request("GET", origin, path, headers, b"", credentials, self.target.origins)

    def _url(self, path: str, values: Values) -> str:
        return self.target.origin + self.target.prefix + fill_path(path, values)

    def _name(self, operation: str) -> str:
        return f"chaoslab-{self._salt}-{operation}"

    def _values(self, **placeholders: str | None) -> Values:
        return {**self.target.variables, **placeholders}

    def _job_values(self, spec: JobRoute, job: JobHandle, cursor: str | None) -> Values:
        return self._values(job_id=job.id, cursor=cursor or spec.first_cursor)

    def _salted(self, key: str) -> str:
        digest = hashlib.sha256(f"{self._salt}/{key}".encode()).digest()
        return str(uuid.UUID(bytes=digest[:16], version=4))

    def is_answer(self, route: Route, status: int) -> bool:
        if route == "submit":
            return 200 <= status < 300 or status == 303
        spec = self.target.routes[route]
        is_state = spec.state.text == STATUS and spec.end_of(status) is not None
        return 200 <= status < 300 or is_state or (route, status) == ("poll", 304)

    def read_job(self, response: Response) -> JobHandle:
        answer, selector = Answer.of(response), self.target.submit.job_id
        job = selector.select(answer)
        if isinstance(job, bool) or not isinstance(job, str | int | float) or job == "":
            found = "matched nothing" if job in (None, "") else "is not a string or a number"
            raise Unreadable(f"`job_id` in [submit] ({selector.text}) {found}")
        links = {}
        for route, spec in self.target.routes.items():
            if spec.url:
                link = spec.url.select(answer)
                if not isinstance(link, str) or not link:
                    raise Unreadable(f"`url` in [{TABLES[route]}] ({spec.url.text}) matched no URL")
                links[str(route)] = "".join(resolve(link, response.request, self.target.origins))
        return JobHandle(_clean(as_text(job), "the job's ID"), links)

    def is_echo(self, job: JobHandle, submit: Request) -> bool:
        """Whether an ID is made from what a submit sent, and so would be a second job's too."""
        sent = b" ".join(
            [submit.target.encode(), *(v for _, v in submit.header_pairs), submit.body]
        )
        fixed = " ".join([self.target.source, *self.target.variables.values()])
        found = _OWN_NAMES.findall(sent[:MAX_BODY_BYTES].decode(errors="replace"))
        return any(is_made_from(job.id, name) for name in found if name not in fixed)

    def read_status(self, response: Response) -> JobUpdate:
        spec, answer = self.target.routes["status"], Answer.of(response)
        update = self._read("status", answer)
        # A flag such as `done` may be absent until the end; a named state is always there.
        if update is None and spec.state.is_plain_path and "true" not in spec.succeeded:
            raise Unreadable(
                f"`state` in [status] ({spec.state.text}) matched nothing. If it is absent "
                f"while a job runs, write \"{spec.state.text} || 'running'\""
            )
        return update or JobUpdate(None)

    def read_event(self, event: ServerEvent) -> JobUpdate | None:
        spec = self.target.routes["events"]
        parts: dict[str, object] = {EVENT_NAME: event.name, EVENT_ID: event.last_event_id or None}
        # EventSource moves its ID on even for an event that the page does not listen to.
        if spec.names and event.name not in spec.names:
            by_id = spec.cursor == Selector(EVENT_ID)
            return JobUpdate(None, _cursor(parts[EVENT_ID])) if by_id else None
        return self._read("events", Answer(event.data, parts))

    def poll_items(self, response: Response) -> list[Answer]:
        """The events in a long poll's answer. Without `items`, that is the answer itself."""
        spec, answer = self.target.routes["poll"], Answer.of(response)
        answers = [answer] if response.body or not spec.state.reads_body else []
        if spec.items and answers:
            items = spec.items.select(answer)
            items = items if isinstance(items, list) else [items]
            answers = [Answer(None, answer.parts, item) for item in items]
        return answers

    def read_long_poll(self, response: Response) -> list[JobUpdate]:
        spec, answer = self.target.routes["poll"], Answer.of(response)
        answers = self.poll_items(response)
        updates = [update for each in answers if (update := self._read("poll", each))]
        # The cursor may stand beside the list, and not in each of its events.
        if spec.items and spec.cursor and (cursor := _cursor(spec.cursor.select(answer))):
            updates.append(JobUpdate(None, cursor))
        return updates

    def read_message(self, text: str) -> JobUpdate | None:
        return self._read("socket", Answer(text))

    def read_count(self, response: Response) -> int:
        assert self.target.executions is not None
        selector = self.target.executions.count
        found = str(selector.select(Answer.of(response)))
        if not (found.isdecimal() and len(found) < 10):
            raise Unreadable(f"`count` in [executions] ({selector.text}) matched no number")
        return int(found)

    def _read(self, route: Route, answer: Answer) -> JobUpdate | None:
        spec, seen = self.target.routes[route], self.states_seen[route]
        state = spec.state.select(answer)
        kind = answer.parts.get(HEADER + "content-type", "")
        if (spec.state.text, state) == (STATUS, 200) and media_type(str(kind)) == "text/html":
            if self._refuses_html:  # or a captive portal would end the job
                raise Unreadable("the answer is HTML, which it was not without faults")
            self.html_seen = True
        seen[None if state is None else self.target.redact.excerpt(as_text(state), 60)] = None
        if len(seen) > _STATES_KEPT:
            del seen[next(iter(seen))]
        cursor = _cursor(spec.cursor.select(answer)) if spec.cursor else None
        return None if state is None and cursor is None else JobUpdate(spec.end_of(state), cursor)

    def describe_states(self, route: Route) -> str:
        """Why no end was recognised on a route, and what to change."""
        spec, table = self.target.routes[route], TABLES[route]
        seen = [f'"{state}"' for state in self.states_seen[route] if state is not None]
        if not seen:
            return f"`state` in [{table}] ({spec.state.text}) matched nothing"
        return (
            f"`state` in [{table}] ({spec.state.text}) was {', '.join(seen)}; if one of those "
            "is an end, add it to `succeeded` or `failed`"
        )


def is_made_from(job: str, name: str) -> bool:
    """Whether a job's ID holds a key or another name that was sent, or a hash of it."""
    if re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", job):
        return True
    # A shorter form would be found inside an ID by chance.
    return any(len(form) >= 8 and form in _squeezed(job) for form in _forms(name))


def _squeezed(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _forms(name: str) -> Iterator[str]:
    """How a name usually looks inside an ID that is made from it."""
    yield _squeezed(name)
    spaces = (uuid.NAMESPACE_DNS, uuid.NAMESPACE_URL, uuid.NAMESPACE_OID)
    yield from (uuid.uuid5(space, name).hex for space in spaces)
    for algorithm in ("md5", "sha1", "sha256"):
        yield hashlib.new(algorithm, name.encode(), usedforsecurity=False).hexdigest()[:8]
    if re.match(r"[0-9a-f]{8}-", name):
        yield name[:8]


def _cursor(value: object) -> str | None:
    return None if value is None else _clean(as_text(value), "a cursor")


def _clean(text: str, what: str) -> str:
    """Text that is safe to put in URLs and headers."""
    if not text.isprintable():
        raise Unreadable(f"{what} has a control character")
    return text.strip()


def _message(data: Any) -> str | None:
    """A body or a WebSocket message: text as it stands, and anything else as JSON."""
    return data if data is None or isinstance(data, str) else json.dumps(data)


def _fields(data: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """A form's fields. A table inside it is written `outer[inner]`, and a list repeats its name."""
    if isinstance(data, dict):
        for inner, part in data.items():
            yield from _fields(part, f"{name}[{inner}]" if name else inner)
    elif isinstance(data, list):
        for part in data:
            yield from _fields(part, name)
    else:
        yield name, as_text(data)
