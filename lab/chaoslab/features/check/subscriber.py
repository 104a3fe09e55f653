"""One event of a stream, as the probes need to know it."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import trio

from chaoslab.features.check.client import Caller
from chaoslab.systems.target.session import BUSY, POLL_S, TargetError, retry_after
from chaoslab.target.api import TargetApi
from chaoslab.target.selector import EVENT_NAME, Answer, as_text
from chaoslab_clients.api import Job
from chaoslab_clients.http.client import HttpClient
from chaoslab_clients.http.coding import Decoder
from chaoslab_clients.http.connection import OpenResponse
from chaoslab_clients.http.events import ProtocolError
from chaoslab_clients.http.messages import Request, Response, TooLarge, Unreadable, is_event_stream
from chaoslab_clients.http.sse import ServerEvent, SseParser
from chaoslab_clients.platform import EndState

_WORDS = r"ping|pong|heart.?beat|beat|hb|keep.?alive|noop|connected|hello|open|welcome|subscribed"
_CHATTER = re.compile(rf'\W*({_WORDS})\W*|\{{.*"(type|event|kind)":\s*"({_WORDS})".*', re.I | re.S)
_ERROR = re.compile(
    r'error(?!\w*"\s*:\s*(null|false|0|""|\[\]|\{\}))|not.?found|no such|invalid|expired', re.I
)


@dataclass(frozen=True)
class Heard:
    """An event, and when it arrived."""

    at: float
    name: str
    data: str
    state: str | None
    end: EndState | None  # even if the app does not listen to it
    listened: bool
    cursor: str | None  # where an app would resume after it
    moves_cursor: bool

    @classmethod
    def read(cls, api: TargetApi, event: ServerEvent, at: float, before: str | None) -> "Heard":
        follow, update = api.target.routes["events"], api.read_event(event)
        state = follow.state.select(Answer(event.data, {EVENT_NAME: event.name}))
        cursor = (update and update.cursor) or before
        return cls(
            at,
            event.name,
            event.data,
            state=None if state is None else as_text(state),
            end=follow.end_of(state),
            listened=not follow.names or event.name in follow.names,
            cursor=cursor,
            moves_cursor=cursor != before,
        )

    @property
    def ends(self) -> bool:
        return self.end is not None

    @property
    def is_error(self) -> bool:
        """Whether it reads as the server's complaint. A field such as `"error": null` does not."""
        return bool(_ERROR.search(f"{self.name} {self.data[:300]}"))

    @property
    def is_news(self) -> bool:
        """Heartbeats and greetings belong to a connection, so nobody can miss one."""
        chatter = _CHATTER.fullmatch(self.name) or _CHATTER.fullmatch(self.data[:200])
        return self.listened and (self.ends or not chatter)

    @property
    def content(self) -> tuple[str, str]:
        return self.name, self.data

    @property
    def mark(self) -> tuple[str | None, str]:
        """A snapshot may borrow the ID of an event with another name."""
        return self.cursor, self.name

    @property
    def shape(self) -> tuple[str, str]:
        return self.name, re.sub(r"[\d.]+", "0", self.data)


TOGETHER_S = 0.05
# What a new job's stream may give for a moment. A 200 here is an answer that is no stream.
NOT_YET = (200, 404, 425, 500)

_MOST_BYTES = 16 << 20
_MOST_EVENTS = 50_000
_MOST_LIMITED = 4  # 429s in a row; more are a limit on streams, which waiting does not lift


@dataclass(frozen=True)
class Close:
    """The server's ending of a stream before the job's end."""

    at: float
    lasted: float
    # In good order and straight after an event, as a server does that means to be polled so.
    deliberate: bool


class Subscriber:
    """One listener to a job, over as many connections as it takes."""

    def __init__(
        self, caller: Caller, job: Job, cursor: str | None = None, *, gzip: bool = False
    ) -> None:
        self.began = trio.current_time()  # when it sent the request that got its first stream
        self.cursor = cursor
        self.head: Response | None = None
        self.head_at = math.inf
        self.refusal: Response | None = None  # the last answer, if it is no stream
        self.overcome: list[Response] = []  # refusals that a stream followed
        self.problem: TargetError | None = None
        self.heard: list[Heard] = []
        self.news: list[Heard] = []
        self.end: Heard | None = None
        self.asked_at: list[float] = []
        self.sounds: list[float] = []  # when some of a body came
        self.closes: list[Close] = []
        self.stopped_at = math.inf
        self.asked, self.answered, self.done = trio.Event(), trio.Event(), trio.Event()
        self._caller, self._job, self._gzip = caller, job, gzip
        self._scope, self._stop_at, self._in_queue = trio.CancelScope(), math.inf, False
        self._refusals: list[Response] = []
        self._bytes = 0
        self.request = self._request(cursor)

    @property
    def first_sound(self) -> float:
        return self.sounds[0] if self.sounds else math.inf

    @property
    def listened_for(self) -> float:
        """So far. A stream whose head is held back counts, and one that is refused does not."""
        waiting = self.refusal or not self.asked_at
        return 0.0 if waiting else trio.current_time() - self.began

    def listening_since(self, at: float) -> float:
        """When the connection began that was open then. Nothing could have come before."""
        return max((asked for asked in self.asked_at if asked <= at), default=self.began)

    def stop(self) -> None:
        self._scope.cancel()

    def stop_in(self, seconds: float) -> None:
        """Time that it spends obeying a rate limit does not count."""
        self._stop_at = trio.current_time() + seconds
        if not self._in_queue:
            self._scope.deadline = self._stop_at

    async def run(self, is_over: Callable[[], bool], wait_for: Sequence[int] = ()) -> None:
        """Until it is told the end. Refusals in `wait_for` are retried for a while."""
        http, cursor = HttpClient(self._caller.network, browser=False), self.cursor
        try:
            with self._scope, self._caller.explaining(self.request):
                while True:
                    await self._wait_turn(urgent=bool(wait_for))
                    last_try, before = is_over(), cursor
                    with closing(await http.open(self._request(cursor))) as response:
                        await self._take(response)
                    if self.refusal:
                        if not await self._wait_out(self.refusal, wait_for):
                            break
                        continue
                    cursor = (self.heard and self.heard[-1].cursor) or cursor
                    if self.end or (last_try and cursor == before):
                        break
                    await trio.sleep(POLL_S)
        except TargetError as problem:
            self.problem = problem
        finally:
            http.close_idle()
            self.stopped_at = trio.current_time()
            for event in (self.asked, self.answered, self.done):
                event.set()

    async def _wait_turn(self, *, urgent: bool) -> None:
        queued_at, self._in_queue, self._scope.deadline = trio.current_time(), True, math.inf
        pace = self._caller.pace
        # A first request goes ahead of the polls, or the job might end before it is sent. An
        # urgent one stays ahead after a 429.
        urgent = urgent and not self.head
        if urgent and 0 < pace.held_for <= self._caller.target.job_timeout:
            await trio.sleep(pace.held_for)
        if (self.asked_at and not urgent) or pace.held_for:
            await self._caller.wait_turn(self.request)
        now, self._in_queue = trio.current_time(), False
        self._stop_at += now - queued_at
        self._scope.deadline = self._stop_at
        self.asked_at.append(now)
        if self.head is None:
            self.began = now
        self.asked.set()

    async def _wait_out(self, refusal: Response, wait_for: Sequence[int]) -> bool:
        """Whether to try again."""
        self._caller.heed(refusal)
        self._refusals.append(refusal)
        if refusal.status == 429:
            return sum(each.status == 429 for each in self._refusals) <= _MOST_LIMITED
        refused_since = self.asked_at[-len(self._refusals)]
        again_at = trio.current_time() + retry_after(refusal)
        passing = refusal.status in (*BUSY, *wait_for)
        if not passing or again_at > refused_since + self._caller.patience:
            return False
        await trio.sleep_until(again_at)
        return True

    def _request(self, cursor: str | None) -> Request:
        request = self._caller.api.events(self._job, cursor, header_allowed=True)
        encoding = {"Accept-Encoding": "gzip" if self._gzip else "identity"}
        return replace(request, headers=request.headers | encoding)

    async def _take(self, response: OpenResponse) -> None:
        head = response.head
        if head.status != 200 or not is_event_stream(head):
            self.refusal = head
            with trio.move_on_after(1), suppress(OSError, Unreadable, ProtocolError):
                self.refusal = await response.read_all()
            return
        self.overcome += self._refusals
        self.refusal, self._refusals = None, []
        if self.head is None:
            self.head, self.head_at = head, trio.current_time()
            self.answered.set()
        orderly = False
        # An app reconnects after a cut just as after a close.
        with suppress(ConnectionResetError, ProtocolError):
            await self._read(response)
            orderly = True
        if not self.end:
            now = trio.current_time()
            after_event = bool(self.news) and now - self.news[-1].at < 4 * TOGETHER_S
            self.closes.append(Close(now, now - self.asked_at[-1], orderly and after_event))

    async def _read(self, response: OpenResponse) -> None:
        parser, cursor = SseParser(), None
        while not self.end and (chunk := await response.read()):
            now = trio.current_time()
            if not self.sounds or now - self.sounds[-1] > TOGETHER_S:
                self.sounds.append(now)
            self._bytes += len(chunk)
            if self._bytes > _MOST_BYTES or len(self.heard) > _MOST_EVENTS:
                raise TooLarge("the stream is longer than 16 MiB or 50,000 events")
            for event in parser.feed(chunk):
                heard = Heard.read(self._caller.api, event, now, cursor)
                cursor = heard.cursor
                self.heard.append(heard)
                if heard.is_news:
                    self.news.append(heard)
                    if heard.ends:
                        self.end = heard
                        break
            await trio.lowlevel.checkpoint()  # inflating does not wait for the socket


def transcript(caller: Caller, stream: Subscriber, note: str = "") -> list[str]:
    if stream.refusal and not stream.head:
        return [caller.line(stream.refusal, note)]
    request, lasted = caller.request_line(stream.request, note), stream.stopped_at - stream.began
    if not stream.head:
        return [f"{request} -> no answer in {lasted:.1f} s"]
    gzipped = ", gzip" if is_compressed(stream) else ""
    lines = [f"{request} -> 200{gzipped}"]
    heard = stream.heard
    for event in heard if len(heard) <= 4 else heard[:3]:
        lines.append(_timed(caller, stream, event))
    if len(heard) > 4:
        lines += [f"  ... {len(heard) - 4} more", _timed(caller, stream, heard[-1])]
    if stream.closes and not stream.end:
        lines.append(f"  {stream.closes[-1].at - stream.began:.1f} s  closed by the server")
    elif not stream.end:
        lines.append(f"  {lasted:.1f} s  still open, with {'no more' if heard else 'no'} events")
    if stream.refusal:
        lines.append(caller.line(stream.refusal, "reconnecting"))
    return lines


def quote(caller: Caller, event: Heard) -> str:
    excerpt = caller.target.redact.excerpt
    cursor = f"id {excerpt(event.cursor, 40)}, " if event.cursor and event.moves_cursor else ""
    return f"{cursor}{excerpt(event.name, 40)}: {excerpt(event.data, 100)}"


def is_compressed(stream: Subscriber) -> bool:
    return bool(stream.head and Decoder(stream.head.headers).gzipped)


def _timed(caller: Caller, stream: Subscriber, event: Heard) -> str:
    ignored = "" if event.listened else " (not in `names`)"
    return f"  {event.at - stream.began:.1f} s  {quote(caller, event)}{ignored}"
