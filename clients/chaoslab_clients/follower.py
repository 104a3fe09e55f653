"""What an app knows of a job that it follows. It outlives connections, and transports share it."""

from contextlib import AbstractContextManager

import trio

from chaoslab_clients.api import Job, JobApi, Route, Update
from chaoslab_clients.attempt import Failure, attempt, require_answer
from chaoslab_clients.backoff import Backoff
from chaoslab_clients.http import BROWSER_CONNECTIONS, HttpClient
from chaoslab_clients.outbox import Outbox
from chaoslab_clients.platform import EndState, Platform, Timeout
from chaoslab_clients.strategy import Strategy, Transport

ASK_AGAIN_AFTER_S = 2.0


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
        self.end: EndState | None = None
        self.on_trial = strategy.fallback is not None  # no stream has got through yet
        self._cursor = outbox.conversation.cursor if outbox else ""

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
        """A stream has shown that it is alive."""
        watchdog.restart(self.strategy.watchdog)
        self.backoff.reset()
        self.on_trial = False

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
        with self.attempt("status", self.strategy.short_timeout):
            response = await self.http.fetch(self.api.status(self.job))
            update = self.api.read_status(require_answer(self.api, "status", response))
            self.take(None if self.needs_every_event else update)
        self.backoff.reset()

    async def pause_after(self, failure: Failure) -> None:
        if failure.final:
            raise failure
        await self.platform.clock.sleep(self.backoff.next_delay(failure.retry_after))
        uses_pool = self.transport != "websocket" or (self.outbox and not self.platform.browser)
        if isinstance(failure.__cause__, TimeoutError) and uses_pool:
            await self._shed_idle_connections()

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
                    if isinstance(failure.__cause__, TimeoutError):
                        return
                nursery.cancel_scope.cancel()

            async with trio.open_nursery() as nursery:
                for _ in range(BROWSER_CONNECTIONS):
                    nursery.start_soon(ask)
                    await self.platform.clock.sleep(ASK_AGAIN_AFTER_S)
