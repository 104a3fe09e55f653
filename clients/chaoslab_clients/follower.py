"""What an app knows of a job that it follows. It outlives connections, and transports share it."""

import math
from contextlib import AbstractContextManager

import trio

from chaoslab_clients.api import Job, JobApi, Route, Update
from chaoslab_clients.attempt import Failure, attempt, require_answer
from chaoslab_clients.backoff import Backoff, Embargo
from chaoslab_clients.http.client import BROWSER_CONNECTIONS, HttpClient
from chaoslab_clients.outbox import Outbox
from chaoslab_clients.platform import EndState, Platform, Timeout
from chaoslab_clients.strategy import Strategy, Transport

ASK_AGAIN_AFTER_S = 2.0
BUSY_FOR_S = 10.0  # how long a server that has refused a status request counts as overloaded
EXCUSED_SILENCES = 2  # silence is mostly the network's doing, and resuming cures it
NOT_FOUND_GRACE_S = 5.0  # a replica may not know of a new job at once


class Follower:
    def __init__(
        self,
        platform: Platform,
        http: HttpClient,
        api: JobApi,
        strategy: Strategy,
        operation: str,
        job: Job,
        outbox: Outbox | None = None,
        embargo: Embargo | None = None,
    ) -> None:
        self.platform = platform
        self.http = http
        self.api = api
        self.strategy = strategy
        self.operation = operation
        self.job = job
        self.outbox = outbox
        # A held submit has no job to follow, unless a look-up has found one.
        self.transport: Transport = "poll" if strategy.transport == "sync" else strategy.transport
        self.backoff = Backoff(strategy.backoff, platform.random)
        self.embargo = embargo or Embargo(strategy.backoff, platform)
        self.end: EndState | None = None
        self.on_trial = strategy.fallback is not None  # no stream has got through yet
        self._cursor = outbox.conversation.cursor if outbox else ""
        self._silences = 0
        self.socket_has_opened = False
        self._busy_until = -math.inf
        self._stream_is_gone = False  # the status has answered, and no stream has since
        self._missing_since: float | None = None  # the status has been 404 since then

    @property
    def cursor(self) -> str | None:
        """Where to resume: "" is the start, and None means that the app does not say."""
        return self._cursor if self.strategy.resume else None

    @property
    def needs_every_event(self) -> bool:
        """Then the status only tests the connection: taking it would jump over events."""
        return self.outbox is not None and self.transport not in ("poll", "on-return")

    def attempt(self, route: Route, limit: float | None) -> AbstractContextManager[Timeout]:
        return attempt(self.platform, self.operation, route, limit)

    def attempt_stream(self, route: Route) -> AbstractContextManager[Timeout]:
        strategy = self.strategy
        return self.attempt(route, strategy.fallback_after if self.on_trial else strategy.watchdog)

    def heard(self, watchdog: Timeout) -> None:
        """A stream or a long poll has shown that it is alive."""
        watchdog.restart(self.strategy.watchdog)
        self.backoff.reset()
        self.on_trial = self._stream_is_gone = False

    def take(self, update: Update | None) -> None:
        if update is None or self.end:
            return
        if self.outbox and update.cursor:
            if update.cursor == self._cursor and not update.end:
                return  # the status again, and no new message
            self.outbox.note_cursor(update.cursor)
        self._cursor = update.cursor or self._cursor
        self.end = update.end
        if not update.end and update.progress is not None:
            self.platform.screen.progress(self.operation, self.job.id, update.progress)

    async def ask_status(self) -> None:
        self._take_status(await self._fetch_status())
        self.backoff.reset()

    async def check_status(self) -> None:
        """Ask for the status after a stream has failed.

        That it answers does not mend the stream, so the backoff goes on growing.
        """
        update = await self._fetch_status()
        # A stream that comes back replays what was missed, which the status would jump over.
        if update.end or self._stream_is_gone:
            self._take_status(update)
        self._stream_is_gone = True

    def doubts_stream(self, failure: Failure) -> bool:
        """Whether the next try, after this failure of the stream, goes to the status route."""
        self._silences += failure.timed_out
        if failure.timed_out and self._silences <= EXCUSED_SILENCES:
            return False
        if self.transport == "websocket" and self._stream_is_gone and not self.socket_has_opened:
            return False  # it is not that the job is over; to go on by polling is a `fallback`
        # Two requests for each device would slow a herd's way back through a busy server.
        return failure.final or self.platform.clock.now() >= self._busy_until

    def fall_back(self, failure: Failure) -> None:
        """Change to the strategy's other transport, since no stream has got through."""
        assert self.strategy.fallback is not None
        self.transport, self.on_trial = self.strategy.fallback, False
        self.embargo.extend(failure.retry_after)
        if self.outbox:
            self.outbox.go_by(self.transport)

    async def pause_after(self, failure: Failure) -> None:
        """Raises the failure if it is final."""
        if failure.final:
            raise failure
        await self.pause(failure)

    async def pause(self, failure: Failure) -> None:
        await self.embargo.pause(self.backoff, failure.retry_after)
        uses_pool = self.transport != "websocket" or (self.outbox and not self.platform.browser)
        if failure.timed_out and uses_pool:
            await self._shed_idle_connections()

    async def _fetch_status(self) -> Update:
        try:
            with self.attempt("status", self.strategy.short_timeout):
                response = await self.http.fetch(self.api.status(self.job))
                update = self.api.read_status(require_answer(self.api, "status", response))
        except Failure as failure:
            if failure.status in (429, 503):
                self._busy_until = self.platform.clock.now() + BUSY_FOR_S
            if failure.status == 404 and self._may_yet_appear():
                raise Failure(str(failure), None, failure.retry_after) from None  # not final
            raise
        self._missing_since = None
        return update

    def _take_status(self, update: Update) -> None:
        self.take(None if self.needs_every_event else update)

    def _may_yet_appear(self) -> bool:
        now = self.platform.clock.now()
        if self._missing_since is None:
            self._missing_since = now
        return self.strategy.checks_status and now - self._missing_since < NOT_FOUND_GRACE_S

    async def _shed_idle_connections(self) -> None:
        """What silenced one connection has likely killed the idle ones, and each costs a timeout.

        A page cannot close them, but knows that it has some if its requests have overlapped. It
        uses them up with requests for the status.
        """
        if not self.platform.browser:
            self.http.close_idle()
        elif self.strategy.reconcile and self.http.has_idle:

            async def ask() -> None:
                try:
                    await self.ask_status()
                except Failure as failure:
                    if failure.timed_out:
                        return
                    self.embargo.extend(failure.retry_after)
                nursery.cancel_scope.cancel()

            async with trio.open_nursery() as nursery:
                for _ in range(BROWSER_CONNECTIONS):
                    nursery.start_soon(ask)
                    await self.platform.clock.sleep(ASK_AGAIN_AFTER_S)
