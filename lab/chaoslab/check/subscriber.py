"""Reads a job's stream as EventSource would, and records what arrived when."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace

import h11
import trio

from chaoslab.check.caller import Caller
from chaoslab.check.heard import Heard
from chaoslab.target.session import BUSY, POLL_S, TargetError, retry_after
from chaoslab_clients.api import Job
from chaoslab_clients.connection import OpenResponse
from chaoslab_clients.http import HttpClient
from chaoslab_clients.messages import Request, Response, TooLarge, Unreadable
from chaoslab_clients.sse import SseParser

_MOST_BYTES = 16 << 20
_MOST_EVENTS = 50_000
TOGETHER_S = 0.05


class Subscriber:
    def __init__(
        self, caller: Caller, job: Job, cursor: str | None = None, *, gzip: bool = False
    ) -> None:
        self.began = trio.current_time()
        self.cursor = cursor
        self.head: Response | None = None
        self.head_at = math.inf
        self.refusal: Response | None = None  # an answer that is no stream
        self.problem: TargetError | None = None
        self.heard: list[Heard] = []
        self.news: list[Heard] = []
        self.end: Heard | None = None
        self.sounds: list[float] = []  # when some of a body came
        self.closed_at: list[float] = []  # by the server
        self.stopped_at = math.inf
        self.answered, self.done = trio.Event(), trio.Event()
        self.scope = trio.CancelScope()
        self._caller, self._job, self._gzip = caller, job, gzip
        self._bytes = 0
        self.request = self._request(cursor)

    @property
    def first_sound(self) -> float:
        return self.sounds[0] if self.sounds else math.inf

    async def run(self, is_over: Callable[[], bool], wait_for: Sequence[int] = ()) -> None:
        """Until it is told the end. Refusals in `wait_for` are retried for a while."""
        http, cursor = HttpClient(self._caller.network, browser=False), self.cursor
        retry_until = self.began + self._caller.patience
        try:
            with self.scope, self._caller.explaining(self.request):
                while True:
                    last_try, before = is_over(), cursor
                    with closing(await http.open(self._request(cursor))) as response:
                        await self._take(response)
                    if self.refusal:
                        again_at = trio.current_time() + retry_after(self.refusal)
                        if self.refusal.status not in (*BUSY, *wait_for) or again_at > retry_until:
                            break
                        await trio.sleep_until(again_at)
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
            self.answered.set()
            self.done.set()

    def _request(self, cursor: str | None) -> Request:
        request = self._caller.api.events(self._job, cursor, header_allowed=True)
        encoding = {"Accept-Encoding": "gzip" if self._gzip else "identity"}
        return replace(request, headers=request.headers | encoding)

    async def _take(self, response: OpenResponse) -> None:
        head = response.head
        kind = head.headers.get("content-type", "").lower()
        if head.status != 200 or not kind.startswith("text/event-stream"):
            self.refusal = head
            with trio.move_on_after(1), suppress(OSError, Unreadable, h11.RemoteProtocolError):
                self.refusal = await response.read_all()
            return
        self.refusal = None
        if self.head is None:
            self.head, self.head_at = head, trio.current_time()
            self.answered.set()
        # An app reconnects after a cut just as after a close.
        with suppress(ConnectionResetError, h11.RemoteProtocolError):
            await self._read(response)
        if not self.end:
            self.closed_at.append(trio.current_time())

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
