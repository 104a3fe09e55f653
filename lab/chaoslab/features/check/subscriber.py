"""The probes' subscriber: listens over any transport, and records what came when."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import trio

from chaoslab.features.check.replicas import HOME, pinned
from chaoslab.features.check.tracked_job import TrackedJob
from chaoslab.features.check.transports import UNNAMED, Feed, Message, Transport
from chaoslab.systems.target.session import BUSY, TargetError, retry_after
from chaoslab_clients.http.content_encoding import Decoder
from chaoslab_clients.http.events import ProtocolError
from chaoslab_clients.http.messages import Response, TooLarge

TOGETHER_S = 0.05  # events that arrive closer than this came at once
NOTICEABLE_S = 0.5  # a shorter delay could be the machine's
# What a new job's stream may give for a moment. A 200 here is an answer that is no stream.
NOT_YET = (200, 404, 425, 500)

_MOST_BYTES = 16 << 20
_MOST_EVENTS = 50_000
_MOST_LIMITED = 4  # 429s in a row; more are a limit on streams, which waiting does not lift
_WORDS = r"ping|pong|heart.?beat|beat|hb|keep.?alive|noop|connected|hello|open|welcome|subscribed"
_KEEP_ALIVE = re.compile(
    rf'\W*({_WORDS})\W*|\{{.*"(type|event|kind)":\s*"({_WORDS})".*', re.I | re.S
)
_ERROR = re.compile(
    r'error(?!\w*"\s*:\s*(null|false|0|""|\[\]|\{\}))|not.?found|no such|invalid|expired', re.I
)


@dataclass(frozen=True, kw_only=True)
class StreamEvent(Message):
    """A message, and when it arrived. Without a cursor of its own, it has that of the last."""

    at: float
    moves_cursor: bool

    @property
    def is_error(self) -> bool:
        """Whether it reads as the server's complaint. A field such as `"error": null` does not."""
        return bool(_ERROR.search(f"{self.name} {self.data[:300]}"))

    @property
    def is_update(self) -> bool:
        """Whether it tells of the job. Heartbeats and greetings belong to one connection."""
        keep_alive = _KEEP_ALIVE.fullmatch(self.name) or _KEEP_ALIVE.fullmatch(self.data[:200])
        is_blank = self.name == UNNAMED and not self.data  # it only gives an ID to resume from
        return self.listened and bool(self.end or not (keep_alive or is_blank))

    @cached_property
    def content(self) -> tuple[str, str]:
        """What it says. JSON-RPC's `id` is left out, since that is of the subscriber's request."""
        if '"jsonrpc"' in self.data:
            with suppress(ValueError, TypeError, RecursionError):
                return self.name, json.dumps(json.loads(self.data) | {"id": None})
        return self.name, self.data

    @property
    def identity(self) -> tuple[str | None, str]:
        """Its ID and its name, since a snapshot may borrow the ID of another kind of event."""
        return self.cursor, self.name

    @property
    def shape(self) -> tuple[str, str]:
        return self.name, re.sub(r"[\d.]+", "0", self.content[1])


@dataclass(frozen=True)
class Disconnect:
    """The server's ending of a stream before the job's end."""

    at: float
    lasted: float
    # In good order and straight after an event, as a server does that means to be polled so.
    deliberate: bool
    code: int | None = None  # of a WebSocket's close


class Subscriber:
    """One listener to a job, over as many connections as it takes."""

    def __init__(
        self,
        transport: Transport,
        tracked: TrackedJob,
        cursor: str | None = None,
        *,
        replica: int = HOME,
        gzip: bool = False,
    ) -> None:
        self.transport, self.tracked, self.client = transport, tracked, tracked.client
        self.cursor, self.replica, self._gzip = cursor, replica, gzip
        self.last_cursor = cursor  # where it would resume now
        self.began = trio.current_time()  # when it sent the request that got its first stream
        self.head: Response | None = None
        self.head_at = math.inf
        self.refusal: Response | None = None  # the last answer, if it is no stream
        self.past_refusals: list[Response] = []  # refusals that a stream followed
        self.problem: TargetError | None = None
        self.received: list[StreamEvent] = []
        self.updates: list[StreamEvent] = []  # those that tell of the job
        self.end: StreamEvent | None = None
        self.asked_at: list[float] = []
        self.data_times: list[float] = []  # when some of a body came
        self.disconnects: list[Disconnect] = []
        self.stopped_at = math.inf
        self.asked, self.answered, self.done = trio.Event(), trio.Event(), trio.Event()
        self._scope, self._stop_at, self._in_queue = trio.CancelScope(), math.inf, False
        self._refusals: list[Response] = []
        self._waiting_since = math.inf
        self._bytes = self._messages = 0
        # The first subscriber to a job reads the answer to its submit, if that is a stream.
        self._submits = transport.take_submits(tracked.job)
        self.request = (
            self._submits.head.request
            if self._submits
            else pinned(transport.request(tracked.job, cursor), replica)
        )

    @property
    def first_data_at(self) -> float:
        return self.data_times[0] if self.data_times else math.inf

    @property
    def is_compressed(self) -> bool:
        return bool(self.transport.compresses and self.head and Decoder(self.head.headers).gzipped)

    @property
    def refused_with(self) -> int | None:
        return self.refusal.status if self.refusal else None

    @property
    def listened_for(self) -> float:
        """How long it has listened so far.

        A stream whose head is held back counts; a refused one does not.
        """
        waiting = self.refusal or not self.asked_at
        return 0.0 if waiting else trio.current_time() - self.began

    @property
    def unanswered_for(self) -> float:
        """How long its latest request has waited for an answer."""
        return max(0.0, trio.current_time() - self._waiting_since)

    @property
    def saw_it_run(self) -> bool:
        """Whether it was there for long enough, while the job ran, to show a delay."""
        return self.tracked.running_until - self.began >= NOTICEABLE_S

    def listening_since(self, at: float) -> float:
        """When the connection began that was open then. Nothing could have come before."""
        return max((asked for asked in self.asked_at if asked <= at), default=self.began)

    def stop(self) -> None:
        self._scope.cancel()

    def stop_in(self, seconds: float) -> None:
        """Sets a time limit. Time that it spends obeying a rate limit does not count."""
        self._stop_at = trio.current_time() + seconds
        if not self._in_queue:
            self._scope.deadline = self._stop_at

    async def run(self, wait_for: Sequence[int] = ()) -> None:
        """Listens until it is told the end. Refusals in `wait_for` are retried for a while."""
        transport, job = self.transport, self.tracked.job
        self.tracked.listeners += 1
        try:
            with self.client.explaining(self.request), self._scope:
                if self._submits:
                    self._note_asking()
                    with closing(self._submits):
                        await self._take(self._submits)
                while not self.end and transport.can_open(self.last_cursor):
                    await self._wait_turn(urgent=bool(wait_for))
                    last_try, before = self.tracked.over.is_set(), self.last_cursor
                    async with transport.open(job, before, self.replica, gzip=self._gzip) as feed:
                        await self._take(feed)
                    if self.refusal:
                        if not await self._wait_out(self.refusal, wait_for):
                            break
                        continue
                    moved = self.last_cursor != before
                    # A long poll may answer that it has no news, and then have some.
                    if self.end or (last_try and not moved and transport.stays_open):
                        break
                    lasted = trio.current_time() - self.asked_at[-1]
                    await trio.sleep(transport.pause(lasted, moved=moved))
        except TargetError as problem:
            self.problem = problem
        finally:
            self.stopped_at = trio.current_time()
            self.tracked.listeners -= 1
            # With a status route, a close is only a hint to look there.
            if self.end and not (self.end.is_close and "status" in self.client.target.routes):
                self.tracked.note_told(self.end.end, self.end.at)
            for event in (self.asked, self.answered, self.done):
                event.set()

    async def _wait_turn(self, *, urgent: bool) -> None:
        queued_at, self._in_queue, self._scope.deadline = trio.current_time(), True, math.inf
        pace = self.client.pace
        # A first request goes ahead of the polls, or the job might end before it is sent. An
        # urgent one stays ahead after a 429.
        urgent = urgent and not self.head
        if urgent and 0 < pace.held_for <= self.client.target.job_timeout:
            await trio.sleep(pace.held_for)
        if (self.asked_at and not urgent) or pace.held_for:
            await self.client.wait_turn(self.request)
        now, self._in_queue = trio.current_time(), False
        self._stop_at += now - queued_at
        self._scope.deadline = self._stop_at
        self._note_asking()

    def _note_asking(self) -> None:
        now = trio.current_time()
        self.asked_at.append(now)
        self._waiting_since = now
        if self.head is None:
            self.began = now
        self.asked.set()

    async def _wait_out(self, refusal: Response, wait_for: Sequence[int]) -> bool:
        """Waits after a refusal, and says whether to try again."""
        self.client.heed(refusal)
        self._refusals.append(refusal)
        if refusal.status == 429:
            return sum(each.status == 429 for each in self._refusals) <= _MOST_LIMITED
        refused_since = self.asked_at[-len(self._refusals)]
        if trio.current_time() - self.asked_at[-1] > self.client.patience:
            refused_since = trio.current_time()  # a proxy's time limit has ended a held request
        again_at = trio.current_time() + retry_after(refusal)
        passing = refusal.status in (*BUSY, *wait_for)
        if not passing or again_at > refused_since + self.client.patience:
            return False
        await trio.sleep_until(again_at)
        return True

    async def _take(self, feed: Feed) -> None:
        head, self._waiting_since = feed.head, math.inf
        if feed.refused:
            self.refusal = head
            return
        self.past_refusals += self._refusals
        self.refusal, self._refusals = None, []
        if self.head is None:
            self.head, self.head_at = head, trio.current_time()
            self.answered.set()
        orderly = False
        # An app reconnects after a cut just as after a close.
        with suppress(ConnectionResetError, ProtocolError):
            await self._read(feed)
            orderly = True
        if not self.end and self.transport.stays_open:
            now = trio.current_time()
            last_at = self.updates[-1].at if self.updates else -math.inf
            deliberate = orderly and now - last_at < 4 * TOGETHER_S
            lasted = now - self.asked_at[-1]
            self.disconnects.append(Disconnect(now, lasted, deliberate, feed.close_code))

    async def _read(self, feed: Feed) -> None:
        cursor = None
        while not self.end and (messages := await feed.read()) is not None:
            now = trio.current_time()
            if not self.data_times or now - self.data_times[-1] > TOGETHER_S:
                self.data_times.append(now)
            self._bytes += sum(len(message.data) for message in messages)
            self._messages += len(messages) or 1
            if self._bytes > _MOST_BYTES or self._messages > _MOST_EVENTS:
                raise TooLarge("the stream is longer than 16 MiB or 50,000 events")
            for message in messages:
                before, cursor = cursor, message.cursor or cursor
                self.last_cursor = cursor or self.last_cursor
                fields: dict[str, Any] = vars(message) | {"cursor": cursor}
                self._note(StreamEvent(**fields, at=now, moves_cursor=cursor != before))
                if self.end:
                    break
            await trio.lowlevel.checkpoint()  # inflating does not wait for the socket

    def _note(self, event: StreamEvent) -> None:
        last = self.received[-1] if self.received else None
        is_same = last and (event.content, event.cursor) == (last.content, last.cursor)
        if is_same and self.transport.tells_only_states and not event.end:
            return
        self.received.append(event)
        if event.is_update:
            self.updates.append(event)
            self.end = event if event.end else None

    def transcript(self, note: str = "") -> list[str]:
        """The exchange, as lines of evidence."""
        client, lasted = self.client, self.stopped_at - self.began
        if self.refusal and not self.head:
            return [client.line(self.refusal, note)]
        request = client.request_line(self.request, note)
        if not self.head:
            return [f"{request} -> no answer in {lasted:.1f} s"]
        gzip, events = ", gzip" * self.is_compressed, self.received
        lines = [f"{request} -> {self.head.status}{gzip}"]
        lines += map(self._event_line, events if len(events) <= 4 else events[:3])
        if len(events) > 4:
            lines += [f"  ... {len(events) - 4} more", self._event_line(events[-1])]
        if self.disconnects and not self.end:
            last = self.disconnects[-1]
            code = f" (code {last.code})" * bool(last.code)
            lines.append(f"  {last.at - self.began:.1f} s  closed by the server{code}")
        elif not self.end:
            still = "open" if self.transport.stays_open else "asking"
            lines.append(f"  {lasted:.1f} s  still {still}, with no {'more ' * bool(events)}events")
        if self.refusal:
            lines.append(client.line(self.refusal, "reconnecting"))
        return lines

    def quote(self, event: StreamEvent) -> str:
        excerpt = self.client.target.redact.excerpt
        cursor = f"id {excerpt(event.cursor, 40)}, " if event.cursor and event.moves_cursor else ""
        if event.is_close:
            return "closed by the server, which is the end"
        named = event.name != UNNAMED or self.transport.route == "events"
        name = f"{excerpt(event.name, 40)}: " * named
        return f"{cursor}{name}{excerpt(event.data, 100)}"

    def _event_line(self, event: StreamEvent) -> str:
        ignored = "" if event.listened else " (not in `names`)"
        return f"  {event.at - self.began:.1f} s  {self.quote(event)}{ignored}"
