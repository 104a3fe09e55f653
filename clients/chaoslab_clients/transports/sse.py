"""Server-sent events, through the stack's own reader: EventSource, or a library like it."""

import math
from collections.abc import Awaitable, Callable
from contextlib import closing

from chaoslab_clients.event_stream import EventStream
from chaoslab_clients.follower import Follower, Transport
from chaoslab_clients.http.messages import Response, Unreadable
from chaoslab_clients.http.sse import ServerEvent
from chaoslab_clients.platform import TimeLimitError, Timeout
from chaoslab_clients.requester import Failure
from chaoslab_clients.stacks import StreamEnding


def follow(follower: Follower) -> Awaitable[None]:
    return _EventSource(follower).listen()


async def read_answer(
    follower: Follower, stream: EventStream, watchdog: Timeout, on_news: Callable[[], None]
) -> None:
    """Reads a submit's own stream to the job's end, or raises why it cannot.

    No EventSource can POST, so the app reads the bytes itself, and even a comment is a heartbeat.
    """
    follower.heard(watchdog)
    while not follower.end:
        if (events := await stream.read()) is None:
            await _take_ending(follower, stream)
        follower.heard(watchdog)
        for event in events or ():
            follower.take(follower.api.read_event(event))
        on_news()


async def _take_ending(follower: Follower, stream: EventStream) -> None:
    """Raises Failure, unless the stream's proper end is the job's."""
    if follower.api.closes_at_end(stream.head, framed=follower.platform.http == "2"):
        await follower.take_closing()
    if not follower.end:
        raise Failure("stream ended")


class _EventSource:
    """One source, from its making until the app closes it. It may connect more than once."""

    __slots__ = (
        "_ending", "_follower", "_heard_at", "_left_alone", "_reader", "_reconnected", "_retry",
    )  # fmt: skip

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._reader = follower.safeguards.reader_on(follower.platform.stack)
        self._left_alone = follower.safeguards.leaves_reconnecting_to(follower.platform.stack)
        self._retry = self._reader.retry
        self._heard_at = follower.clock.now()  # the watchdog runs on through the reader's waits
        self._ending: StreamEnding = "no answer"  # of the last connection
        self._reconnected = False

    async def listen(self) -> None:
        """Returns at the job's end, or raises the first Failure that the app attends to."""
        if self._left_alone and self._reader.first_wait:
            await self._wait(self._reader.first_wait)
        while not self._follower.end:
            try:
                await self._connect()
            except Failure as failure:
                if failure.timed_out or self._app_hears_of_it():
                    raise
                reconnects = self._ending in self._reader.reconnects_after
                if not reconnects:
                    self._follower.platform.log.reader_stopped(self._follower.requester.operation)
                await self._wait(self._retry if reconnects else math.inf)
                self._reconnected = True

    @property
    def _app_listens(self) -> bool:
        return self._follower.on_trial or not self._left_alone

    def _app_hears_of_it(self) -> bool:
        unreported = self._ending == "end" and not self._reader.reports_end
        return self._app_listens and (self._reconnected or not unreported)

    def _silence_left(self) -> float | None:
        if (limit := self._follower.silence_limit) is None:
            return None
        return max(0.0, limit - (self._follower.clock.now() - self._heard_at))

    async def _wait(self, seconds: float) -> None:
        platform = self._follower.platform
        try:
            with platform.clock.timeout(self._silence_left()):
                await platform.stack_clock.sleep(seconds)
                await platform.clock.running()  # it is not throttled, but freezes with its page
        except TimeLimitError as error:
            self._follower.requester.note_timeout()
            raise Failure(str(error)) from error

    async def _connect(self) -> None:
        follower = self._follower
        # A page cannot set headers on a new EventSource, though it can on a reader of its own.
        built_in = follower.platform.browser and not follower.safeguards.sse_reader
        header_allowed = self._reconnected or not built_in
        request = follower.api.events(follower.job, follower.cursor, header_allowed=header_allowed)
        # An app that is not told of an end learns of it when the source opens a second time.
        closes_it = self._reconnected and self._app_listens
        self._ending = "no answer"
        with (
            follower.requester.attempt("events", self._silence_left()) as watchdog,
            closing(await follower.requester.http.open(request)) as response,
        ):
            self._check(response.head)
            follower.stream_answered = True
            stream = EventStream(follower.api, response)
            while not follower.end:
                if not self._take(await stream.read(), watchdog):
                    self._ending = "end"
                    await _take_ending(follower, stream)
                if stream.parser.retry_ms is not None:
                    self._retry = stream.parser.retry_ms / 1000
                if closes_it and not follower.end:
                    raise Failure("opened again")

    def _take(self, events: list[ServerEvent] | None, watchdog: Timeout) -> bool:
        """Takes in what a read has brought, and says whether the stream goes on."""
        follower = self._follower
        for event in events or ():
            update = follower.api.read_event(event)
            follower.heard(watchdog)
            self._heard_at = follower.clock.now()
            follower.take(update)
        return events is not None

    def _check(self, head: Response) -> None:
        """Raises if the answer is no stream. A page is not told what it was."""
        follower = self._follower
        if head.status == 200 and follower.api.is_stream(head):
            self._ending = "break"
            return
        self._ending = "refusal"
        if follower.platform.browser:
            raise Failure("not an event stream" if head.status == 200 else str(head.status))
        follower.requester.require_answer("events", head)
        if not self._reader.checks_media_type:
            self._ending = "end"  # of a stream with no events, as the reader sees it
        if head.status == 200:
            raise Unreadable("the answer is not text/event-stream")


TRANSPORT = Transport(
    name="sse",
    words="SSE",
    meaning="Server-sent events",
    strategy="default",
    follow=follow,
    route="events",
    streams=True,
    event_source=True,
)
