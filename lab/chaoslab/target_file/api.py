"""Builds the requests that a target file describes, and reads their answers. It does no I/O."""

import hashlib
import re
import uuid
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote

from chaoslab.gateway import ABOUT_HEADER
from chaoslab.target_file.account import TargetAccount
from chaoslab.target_file.credentials import names_an_id
from chaoslab.target_file.model import TABLES, ExecutionsRoute, JobRoute, Target
from chaoslab.target_file.requests import build_request, message, new_uuid
from chaoslab.target_file.selector import (
    EVENT_ID,
    EVENT_NAME,
    HEADER,
    STATUS,
    Answer,
    Selector,
    as_text,
)
from chaoslab.target_file.template import Values, add_query, fill_data, matches, slots
from chaoslab_clients.api import JobApi, JobHandle, JobUpdate, Route, Submission, Subscription
from chaoslab_clients.http.json_lines import JsonParser
from chaoslab_clients.http.messages import (
    MAX_BODY_BYTES,
    NotFound,
    Request,
    Response,
    Unreadable,
    is_event_stream,
    media_type,
    resolve,
)
from chaoslab_clients.http.sse import EventParser, ServerEvent, SseParser

_STATES_KEPT = 8
# -32001 is A2A's code for it. -32601 is "Method not found".
_NOT_FOUND = re.compile(r"\A(?!.*-32601\b).*(-32001\b|not[ _]?found)", re.IGNORECASE)
# Keys and operations' names, as `TargetApi` writes them.
_OWN_NAMES = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|chaoslab-[0-9a-z-]+")


class TargetApi(JobApi):
    """A target as one user's client sees it.

    `salt` makes keys and operation names new to the target, which remembers earlier runs.
    With `refuses_html`, a page is no answer of a route whose state is its HTTP status.
    With `tagged`, requests go through the gateway, and tell it what their URLs do not.
    """

    account: TargetAccount

    def __init__(
        self,
        target: Target,
        salt: str,
        user: int = 0,
        *,
        refuses_html: bool = False,
        tagged: bool = False,
    ) -> None:
        self.target = target
        self.account = TargetAccount(target, salt, user, tagged=tagged)
        self.takes_keys, self.submit_streams = target.submit.has_key, target.submit.stream
        self._tagged = tagged
        self.html_seen = False  # on such a route
        self._refuses_html = refuses_html
        self.salt = salt
        # The last few, to say why no end was recognised. None is a `state` that matched nothing.
        self.states_seen: dict[Route, dict[str | None, None]] = {route: {} for route in TABLES}

    def submit(
        self, submission: Submission, key: str | None, *, wait: bool = False, other: bool = False
    ) -> Request:
        """The request that makes a job. With `other`, it has the file's second body."""
        submit = self.target.submit
        if key is None and "key" in slots(submit.path.partition("?")[0]):
            key = new_uuid()  # a path cannot go without, and a new key protects as little
        name = self.name_of(submission.operation)
        values = self._values(operation=name, key=key and self._salted(key))
        spec = replace(submit, body=submit.other_body) if other else submit
        headers = (self._stream_headers("POST") if submit.stream else {}) | submission.headers
        return replace(build_request(self.target, spec, values, headers), operation=name)

    def status(self, job: JobHandle) -> Request:
        return self._job_request("status", job, None, {})

    def events(self, job: JobHandle, cursor: str | None, *, header_allowed: bool) -> Request:
        spec = self.target.routes["events"]
        headers = self._stream_headers(spec.method)
        # An app that cannot do with EventSource has a reader of its own, which can set headers.
        own_reader = self.submit_streams or spec.method != "GET" or spec.format != "sse"
        resumed = cursor or job.cursor or spec.first_cursor
        allowed = header_allowed or own_reader or spec.first_cursor
        if resumed and allowed and not spec.has_cursor_slot:
            headers["Last-Event-ID"] = resumed
        return self._job_request("events", job, cursor, headers)

    def long_poll(self, job: JobHandle, cursor: str | None) -> Request:
        return self._job_request("poll", job, cursor, {})

    def socket(self, job: JobHandle, cursor: str | None) -> Subscription:
        spec = self.target.routes["socket"]
        request = self._job_request("socket", job, cursor, {"Origin": self.target.origin})
        values = {"uuid": new_uuid(), **self._job_values(spec, job, cursor)}

        def reply(text: str) -> str | None:
            found = (answer for asked, answer in spec.replies.items() if matches(asked, text))
            return message(fill_data(next(found, None), values))

        return Subscription(request, spec.subprotocol, message(fill_data(spec.send, values)), reply)

    def executions(self, operation: str) -> Request:
        spec = self.target.executions
        assert isinstance(spec, ExecutionsRoute)
        values = self._values(operation=self.name_of(operation))
        return replace(build_request(self.target, spec, values, {}), is_question=True)

    def name_of(self, operation: str) -> str:
        """The name that the target knows an operation by."""
        return f"chaoslab-{self.salt}-{operation}"

    def can_open(self, route: Route, cursor: str | None = None) -> bool:
        spec = self.target.routes.get(route)
        return spec is not None and spec.can_open and (spec.names_job or bool(cursor))

    def _stream_headers(self, method: str) -> dict[str, str]:
        is_sse = self.target.routes["events"].format == "sse"
        kinds = "text/event-stream" if is_sse else "application/x-ndjson, */*"
        kinds += ", application/json" * (is_sse and method != "GET")
        # Browsers accept gzip, and compression is one way that a stream gets held back.
        return {"Accept": kinds, "Accept-Encoding": "gzip"}

    def _job_request(
        self, route: Route, job: JobHandle, cursor: str | None, headers: dict[str, str]
    ) -> Request:
        spec = self.target.routes[route]
        values = self._job_values(spec, job, cursor)
        url = add_query(job.links[route], spec.query, values) if spec.url else ""
        if self._tagged and not ("status" in self.target.routes and "job_id" in slots(spec.path)):
            headers = {**headers, ABOUT_HEADER: f"{route} {quote(job.id)}"}
        request = replace(build_request(self.target, spec, values, headers, url), is_question=True)
        if spec.state.text == STATUS:
            # A 303 is then the answer, and a 200 may bring the whole result.
            return replace(request, redirect_origins=(), wants_body=spec.cursor is not None)
        return request

    def _values(self, **placeholders: str | None) -> Values:
        return {**self.account.values, **placeholders}

    def _job_values(self, spec: JobRoute, job: JobHandle, cursor: str | None) -> Values:
        cursor = cursor or job.cursor or spec.first_cursor
        return {**self._values(job_id=job.id, cursor=cursor), **job.values}

    def _salted(self, key: str) -> str:
        digest = hashlib.sha256(f"{self.salt}/{key}".encode()).digest()
        return str(uuid.UUID(bytes=digest[:16], version=4))

    def is_answer(self, route: Route, status: int) -> bool:
        if route == "submit":
            return 200 <= status < 300 or status == 303
        spec = self.target.routes[route]
        is_state = spec.state.text == STATUS and spec.end_of(status) is not None
        return 200 <= status < 300 or is_state or (route, status) == ("poll", 304)

    def is_stream(self, head: Response) -> bool:
        kind = media_type(head.headers.get("content-type", ""))
        if self.target.routes["events"].format != "sse":
            return kind != "text/html"
        # JSON-RPC may answer with a stream, or with just its last message.
        return is_event_stream(head) or (head.request.method != "GET" and kind.endswith("json"))

    def parser(self, head: Response) -> EventParser:
        if self.target.routes["events"].format != "sse":
            return JsonParser(lines=True)
        return SseParser() if is_event_stream(head) else JsonParser(lines=False)

    def closes_at_end(self, head: Response, *, framed: bool = False) -> bool:
        spec = self.target.routes["events"]
        is_stream = spec.format != "sse" or is_event_stream(head)
        # A body that ends only with its connection ends in just the same way when it is cut.
        framed |= not head.headers.keys().isdisjoint(("transfer-encoding", "content-length"))
        return spec.ends_by_closing and is_stream and framed

    def read_job(self, response: Response) -> JobHandle:
        return self._job_in(Answer.of(response), response.request)

    def find_job(self, head: Response, event: ServerEvent | None) -> JobHandle | None:
        parts = Answer.of(head).parts | {EVENT_ID: event and event.last_event_id}
        try:
            return self._job_in(Answer(event.data if event else None, parts), head.request)
        except _NotThere:
            return None

    def _job_in(self, answer: Answer, request: Request) -> JobHandle:
        submit, name = self.target.submit, request.operation
        job = _read_id("job_id", submit.job_id, answer) if submit.job_id else name
        values = {each: _read_id(each, found, answer) for each, found in submit.capture.items()}
        for each, value in values.items():  # it may be the token that opens the job's stream
            self.target.redact.learn(value, f"[{each}]", in_parts=not names_an_id(each))
        links = {}
        for route, spec in self.target.routes.items():
            if spec.url:
                link = spec.url.select(answer)
                if not isinstance(link, str) or not link:
                    raise _NotThere(f"`url` in [{TABLES[route]}] ({spec.url.text}) matched no URL")
                url = "".join(resolve(link, request, self.target.origins))
                path, mark, query = url.partition("?")
                path = path.rstrip("/") + spec.append if spec.append else path
                links[str(route)] = path + mark + query
        return JobHandle(job, links, values=values | ({"operation": name} if name else {}))

    def is_echo(self, job: JobHandle, submit: Request) -> bool:
        """Whether an ID is made from what a submit sent, and so would be a second job's too."""
        if not self.target.submit.job_id:
            return True
        sent = b" ".join(
            [submit.target.encode(), *(v for _, v in submit.header_pairs), submit.body]
        )
        fixed = " ".join([self.target.source, *self.target.variables.values()])
        found = _OWN_NAMES.findall(sent[:MAX_BODY_BYTES].decode(errors="replace"))
        return any(is_made_from(job.id, name) for name in found if name not in fixed)

    def read_status(self, response: Response) -> JobUpdate:
        spec, answer = self.target.routes["status"], Answer.of(response)
        update = self._read("status", answer)
        if update is None and spec.state.reads_body:
            _raise_rpc_error(answer)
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
        if spec.format != "sse" and not event.data:
            return None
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
        spec = self.target.routes["socket"]
        if not text.startswith(spec.prefix):
            return None
        return self._read("socket", Answer(text.removeprefix(spec.prefix)))

    def read_count(self, response: Response) -> int:
        assert isinstance(self.target.executions, ExecutionsRoute)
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


class _NotThere(Unreadable):
    """An answer or an event lacks what names the job. A later event may have it."""


def _raise_rpc_error(answer: Answer) -> None:
    """JSON-RPC refuses with status 200, and an `error` in the body."""
    document = answer.json()
    if isinstance(document, dict) and "jsonrpc" in document and document.get("error"):
        said = as_text(document["error"])
        if _NOT_FOUND.search(said):
            raise NotFound("it answered with a JSON-RPC error that says there is no such job")
        raise Unreadable("it answered with a JSON-RPC error")


def _read_id(key: str, selector: Selector, answer: Answer) -> str:
    # With nothing to read yet, an expression such as `id || 'none'` would still give a value.
    found = None if selector.reads_body and answer.content is None else selector.select(answer)
    if isinstance(found, bool) or not isinstance(found, str | int | float) or found == "":
        problem = "matched nothing" if found in (None, "") else "is not a string or a number"
        raise _NotThere(f"`{key}` in [submit] ({selector.text}) {problem}")
    return _clean(as_text(found), "the job's ID")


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
