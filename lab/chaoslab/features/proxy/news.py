"""Reads one answer that is reaching the app, for the end of a job."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from urllib.parse import parse_qsl, unquote

from chaoslab.features.proxy.jobs import Jobs, Known
from chaoslab.features.proxy.recognise import Asked, Recogniser, has_word
from chaoslab.target.api import TargetApi
from chaoslab_clients.api import Route, Update
from chaoslab_clients.http.coding import Decoder, WholeBody
from chaoslab_clients.http.events import ResponseHead
from chaoslab_clients.http.messages import Request, Response, Unreadable, split_url
from chaoslab_clients.http.sse import SseParser


def routes_of(asked: Asked, jobs: Jobs) -> list[tuple[Route, Known | None]]:
    """All that it could be. None is a WebSocket that names its job in a message."""
    found: list[tuple[Route, Known | None]] = [
        (route, jobs.by_id[job] if job else None)
        for route, job in Recogniser(jobs.target).follows(asked)
        if job in jobs.by_id or (job is None and route == "socket")
    ]
    linked = [route for route, follow in jobs.target.routes.items() if follow.url]
    for route in linked if asked.method == "GET" else ():
        for known in jobs.by_id.values():
            path, _, query = split_url(known.job.links[route])[1].partition("?")
            if unquote(path) == asked.path and set(parse_qsl(query)) <= asked.query.items():
                found.append((route, known))
    return found


class News:
    """What it cannot read is never taken for silence: the job's result is then unknown."""

    def __init__(self, asked: Asked, head: ResponseHead | None, jobs: Jobs, api: TargetApi) -> None:
        """`head` is None for a WebSocket."""
        self._asked = asked
        self._jobs = jobs
        self._api = api
        self._subscribed: list[Known] = []
        self._status = head.status if head else 101
        kind = head.headers.get("content-type", "").lower() if head else ""
        self._is_json = "json" in kind
        self._events = SseParser() if kind.startswith("text/event-stream") else None
        self._fitting = ("events",) if self._events else ("status", "poll") if head else ("socket",)
        self._find_routes()
        if head:
            request = Request(asked.method, jobs.target.origin, "/")
            self._response = Response(request, head.status, head.headers)
            self._decoder, self._body = Decoder(head.headers), WholeBody(Decoder(head.headers))
            self._read_response(b"", by_head=True)

    def continued(self, data: bytes) -> None:
        self._unread_if_undescribed()
        if self._events is None:
            if self._routes or self._is_json:
                self._body.add(data)
            return
        try:
            for part in self._decoder.parts(data):
                for event in self._events.feed(part):
                    self._take(partial(self._api.read_event, event), f"{event.name} {event.data}")
        except Unreadable:
            self._events = SseParser()
            self.unreadable()

    def ended(self) -> None:
        self._unread_if_undescribed()
        if self._status in (301, 302, 303, 307, 308):
            self.unreadable()  # the end may be wherever it leads
        if self._events is None:
            try:
                self._read_response(self._body.content(), by_head=False)
            except Unreadable:
                self.unreadable()

    def message(self, text: str) -> None:
        self._unread_if_undescribed()
        self._take(partial(self._api.read_message, text), text)

    def app_said(self, text: str) -> None:
        self._subscribed += [each for each in self._named_in(text) if each not in self._subscribed]

    def unreadable(self) -> None:
        for known in [*(known for _, known in self._routes if known), *self._subscribed]:
            self._jobs.unread(known)

    def _find_routes(self) -> None:
        routes = routes_of(self._asked, self._jobs)
        self._routes = [pair for pair in routes if pair[0] in self._fitting]

    def _read_response(self, body: bytes, *, by_head: bool) -> None:
        response = replace(self._response, body=body)
        for route, known in self._routes:
            follow = self._jobs.target.routes[route]
            ready = route in ("status", "poll") and by_head != follow.state.reads_body
            if known and ready and self._api.is_answer(route, response.status):
                try:
                    if route == "poll":
                        self._note(known, route, self._api.read_long_poll(response))
                    else:
                        self._note(known, route, [self._api.read_status(response)])
                except Unreadable:
                    self._jobs.unread(known)
        if self._status < 300:
            self._glance(body.decode(errors="replace"))

    def _take(self, read: Callable[[], Update | None], text: str) -> None:
        if not self._routes:
            self._find_routes()  # an app that names its own jobs may subscribe before it submits
        try:
            update = read() if self._routes else None
        except Unreadable:
            update = None
        for route, known in self._routes if update and update.end else ():
            # One socket may carry news of several jobs.
            about = [known] if known else self._named_in(text) or self._subscribed
            if len(about) == 1:
                self._note(about[0], route, [update])
            else:
                self.unreadable()
        self._glance(text)

    def _note(self, known: Known, route: Route, updates: Iterable[Update | None]) -> None:
        for update in updates:
            if update and update.end:
                self._jobs.fetched(known, update.end, route)

    def _glance(self, text: str) -> None:
        """An end may come in a shape that the file does not describe, such as a list of jobs."""
        follows = self._jobs.target.routes.values()
        ends = (end for follow in follows for end in (*follow.succeeded, *follow.failed))
        if any(has_word(text, end) for end in ends):
            named = self._named_in(text)
            own = [known for _, known in self._routes if known]
            for known in own or named or self._subscribed:
                self._jobs.unread(known)

    def _unread_if_undescribed(self) -> None:
        asked = self._asked
        if not self._routes and self._status < 400 and asked.method != "OPTIONS":
            for known in self._named_in(" ".join([asked.path, *asked.query.values()])):
                self._jobs.unread(known)

    def _named_in(self, text: str) -> list[Known]:
        return [known for job, known in self._jobs.by_id.items() if has_word(text, job)]
