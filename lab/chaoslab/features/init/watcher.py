"""Asks the routes that may tell of one job, and keeps watching those that answer."""

import math
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import trio

from chaoslab.config.errors import ConfigError
from chaoslab.config.times import write_time
from chaoslab.features.init.candidates import JOB_ID, Candidate, Identifier, numbering, resuming
from chaoslab.features.init.draft import TODO, Draft, Table
from chaoslab.features.init.findings import Watch
from chaoslab.features.init.sample import parse_json, slot
from chaoslab.features.init.streams import event_reader, format_keys, stream_format
from chaoslab.features.init.submit import with_credentials
from chaoslab.systems.target.session import POLL_S, Session, TargetError, new_salt
from chaoslab.target_file.api import TargetApi
from chaoslab.target_file.model import Target
from chaoslab.target_file.selector import Answer, Selector
from chaoslab_clients.api import JobHandle
from chaoslab_clients.http.connection import OpenResponse
from chaoslab_clients.http.messages import Request, Response, Unreadable, media_type, redirected

HEAD_START_S = 2.0  # for routes to answer, before the best so far is taken
_STREAM_TURN_S, _REOPENED_S = 0.5, 1.0
_STREAM_GRACE_S = 2.0  # for a stream to tell of an end that the status route already has
_OPEN_STREAM_S = 10.0  # without change, before a stream that stays open is taken to be over
_NO_STATE_S = 30.0  # before a route that has shown no state is given up
_MOST_ASKED, _MOST_POLLED = 200, 3


def provisional(draft: Draft, table: str = "status", keys: Table | None = None) -> Target:
    """The draft as a target for its submit, or else for one route whose states are not known."""
    route = (keys or {"path": JOB_ID}) | {"state": TODO, "succeeded": TODO}
    submit = {"path": "/"} if keys else draft.tables["submit"]  # a long body is slow to load
    return draft.load(submit=submit | {"job_id": TODO}, **{table: route})


@dataclass
class Answering:
    """A route that answered for a job. `order` is its place among those that were asked."""

    order: int
    job: Identifier | None
    watch: Watch
    is_over: bool = False  # a stream that was closed or cut
    was_early: bool = False  # and that before the job's end


class Watcher:
    """The lab's questions about one job. They go on in `nursery`, until that is cancelled."""

    nursery: trio.Nursery

    def __init__(self, draft: Draft) -> None:
        self._draft, self._salt = draft, new_salt()
        self.session = Session(provisional(draft), self._salt)
        self.accepted = Answer(None)  # the submit's answer, or the event of it that names the job
        self.answering: list[Answering] = []
        self._http = self.session.new_client()
        self._asked = self._unanswered = 0

    def close(self) -> None:
        self.session.close()
        self._http.renew_pool()

    def routes(self, *, streams: bool) -> list[Answering]:
        found = (each for each in self.answering if each.watch.route.is_stream == streams)
        return sorted(found, key=lambda each: each.order)

    @property
    def status(self) -> Answering | None:
        """The first status route on which the job was seen to run, or else the first of all."""

        def worth(each: Answering) -> int:
            reading = each.watch.read()
            return 1 + (reading.changed or reading.meaning == "running") if reading else 0

        return max(self.routes(streams=False)[:_MOST_POLLED], key=worth, default=None)

    @property
    def stream(self) -> Answering | None:
        """The stream that is listened to. A second subscriber could take its events."""
        return next((each for each in self.answering if each.watch.route.is_stream), None)

    async def ask(self, job: Identifier | None, routes: Iterable[Candidate]) -> None:
        """Asks routes side by side. A slow one may be a stream, so it is left to go on."""
        waits = []
        for route in routes:
            is_known = any(not each.watch.route.is_submit for each in self.routes(streams=True))
            if self._asked < _MOST_ASKED and not (route.is_stream and is_known):
                self._asked += 1
                waits.append(trio.Event())
                self.nursery.start_soon(self._watch, self._asked, job, route, waits[-1])
                # Streams go one by one, since a subscriber's leaving cancels some jobs.
                with trio.move_on_after(_STREAM_TURN_S if route.is_stream else 0):
                    await waits[-1].wait()
        with trio.move_on_after(HEAD_START_S):
            for answered in waits:
                await answered.wait()

    async def wait_for_end(self) -> None:
        """Waits until the job's state has stood for as long as that state calls for."""
        since, last = trio.current_time(), None
        while self.answering or self._unanswered:
            state, patience = self._progress()
            if state != last:
                since, last = trio.current_time(), state
            if trio.current_time() - since >= patience:
                break
            await trio.sleep(POLL_S)
        for _ in range(round(_STREAM_GRACE_S / POLL_S)):
            if not self.stream.is_over if self.stream else self._unanswered:
                await trio.sleep(POLL_S)
        for each in self.answering:
            each.watch.settled = not each.was_early

    def _progress(self) -> tuple[object, float]:
        """A value that changes as the job goes on, and how long it must stand to mean the end."""
        status, stream = self.status, self.stream
        if status and (reading := status.watch.read(stream.watch if stream else None)):
            return reading.states, reading.patience
        if not stream:
            return None, _NO_STATE_S
        if stream.is_over:
            return None, 0.0
        reading = stream.watch.read()
        if reading and (reading.is_success or reading.meaning == "failed"):
            return reading.states, _OPEN_STREAM_S  # heartbeats may go on for ever
        return stream.watch.count, reading.patience if reading else _NO_STATE_S

    async def find_cursor(self, entry: Answering) -> None:
        """Finds how a stream without event IDs resumes, by asking for what follows one event."""
        watch = entry.watch
        if watch.has_ids or watch.route.is_submit or not (found := numbering(watch.answers)):
            return
        selector, numbers = found
        for route in resuming(watch.route, selector):
            with suppress(TargetError, ConfigError, Unreadable), trio.move_on_after(HEAD_START_S):
                request = self._request(entry.job, route, str(numbers[1]))
                with closing(await self.open(request)) as response:
                    read, first = event_reader(route.keys.get("format", "sse")), None
                    with self.session.explaining(request):
                        while first is None and (chunk := await response.read()):
                            told = map(Selector(selector).select, read(chunk))
                            first = next((each for each in told if each is not None), None)
                if first == numbers[2]:
                    watch.route = route
                    return

    async def listen(self, entry: Answering, response: OpenResponse, form: str) -> None:
        read, is_closed = event_reader(form), False
        with suppress(TargetError), self.session.explaining(response.head.request):
            while not is_closed:
                chunk = await response.read()
                for event in read(chunk):
                    entry.watch.add(event)
                is_closed = not chunk
        if self.status:
            await trio.sleep(4 * POLL_S)
            reading = self.status.watch.read()
            entry.was_early = bool(reading and reading.meaning == "running")
        told = entry.watch.read()
        if told and told.is_named and told.meaning in ("unknown", "perhaps") and entry.order:
            entry.was_early |= await self._stays_open(response.head.request)
        entry.watch.closed = is_closed and not entry.was_early
        entry.is_over = True

    async def _stays_open(self, request: Request) -> bool:
        """Whether a stream that closed is held open again, as after a time limit and not an end."""
        timer = trio.move_on_after(_REOPENED_S)
        with timer, suppress(TargetError), closing(await self.open(request)) as response:
            await self.read(response)
        return timer.cancelled_caught

    async def open(self, request: Request, limit: float | None = None) -> OpenResponse:
        """Sends a request in its turn, and again after a rate limit. Raises TargetError."""
        session = self.session
        limit = limit or session.target.answer_timeout
        for tries_left in (2, 1, 0):
            await session.wait_turn(request)
            with session.explaining(request), trio.move_on_after(limit) as timer:
                response = await self._http.open(request)
            if timer.cancelled_caught:
                raise session.error(request, f"no answer within {write_time(limit)}")
            if response.head.status != 429 or not tries_left:
                break
            response.close()
            session.heed(response.head)
        return response

    async def read(self, response: OpenResponse) -> Response:
        request, limit = response.head.request, self.session.target.answer_timeout
        with self.session.explaining(request), trio.move_on_after(limit):
            return await response.read_all()
        raise self.session.error(request, f"no whole answer within {write_time(limit)}")

    def _request(
        self, job: Identifier | None, route: Candidate, cursor: str | None = None
    ) -> Request:
        """A route's request, as the finished file will build it."""
        table, keys = "events" if route.is_stream else "status", dict(route.keys)
        for name, selector in route.captures.items():
            value = str(Selector(selector).select(self.accepted))
            keys["path"] = keys["path"].replace(slot(name), value)
        api = TargetApi(provisional(self._draft, table, keys), self._salt)
        handle = JobHandle(job.value if job else route.link, {table: route.link})
        if route.is_stream:
            return api.events(handle, cursor, header_allowed=True)
        return api.status(handle)

    async def _watch(
        self, order: int, job: Identifier | None, route: Candidate, answered: trio.Event
    ) -> None:
        with suppress(TargetError, ConfigError, Unreadable):
            route = with_credentials(self._draft, route)
            self._unanswered += 1
            try:
                request, response = await self._first_answer(self._request(job, route))
            finally:
                self._unanswered -= 1
            with closing(response):
                form = stream_format(response.head.headers.get("content-type", ""))
                if form and response.head.status == 200:
                    route = replace(route, keys=route.keys | format_keys(form), is_stream=True)
                    self.answering.append(entry := Answering(order, job, Watch(route)))
                    answered.set()
                    if entry is self.stream:
                        await self.listen(entry, response, form)
                    return
                head = await self._status_of(response)
            if _is_status(head) and not (route.is_stream and self.status):
                watch = Watch(replace(route, is_stream=False), [Answer.of(head)], count=1)
                self.answering.append(entry := Answering(order, job, watch))
                answered.set()
                await self._poll(entry, request)
        answered.set()

    async def _first_answer(self, request: Request) -> tuple[Request, OpenResponse]:
        """Follows a move, but not a 303, which says that a job is done."""
        origins, request = request.redirect_origins, replace(request, redirect_origins=())
        response = await self.open(request, math.inf)  # a stream may hold even its head back
        if response.head.status in (301, 302, 307, 308):
            response.close()
            asked = replace(response.head, request=replace(request, redirect_origins=origins))
            request = replace(redirected(asked) or request, redirect_origins=())
            response = await self.open(request, math.inf)
        return request, response

    async def _status_of(self, response: OpenResponse) -> Response:
        """A status, without a body that may be the job's whole result."""
        kind = media_type(response.head.headers.get("content-type", ""))
        with suppress(TargetError):
            if "json" in kind or kind in ("", "text/plain", "text/html"):
                return await self.read(response)
        return response.head

    async def _poll(self, entry: Answering, request: Request) -> None:
        began = trio.current_time()
        while any(entry is each for each in self.routes(streams=False)[:_MOST_POLLED]):
            await trio.sleep(POLL_S if trio.current_time() - began < 20 else 4 * POLL_S)
            with suppress(TargetError), closing(await self.open(request)) as response:
                head = await self._status_of(response)
                if head.status < 300 or head.status == 303:
                    entry.watch.add(Answer.of(head))


def _is_status(head: Response) -> bool:
    """Whether an answer can be about a job, unlike a page for any path, or JSON-RPC's refusal."""
    document = parse_json(head.body)
    if isinstance(document, dict) and "jsonrpc" in document and "result" not in document:
        return False
    return head.status == 202 or (head.status == 200 and document is not None)
