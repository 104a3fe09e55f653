"""What an app knows of a job that it follows. It outlives connections, and transports share it."""

from contextlib import AbstractContextManager

import trio

from chaoslab_clients.api import Job, JobApi, Route, Update
from chaoslab_clients.attempt import Failure, attempt, require_answer
from chaoslab_clients.backoff import Backoff
from chaoslab_clients.http import BROWSER_CONNECTIONS, HttpClient
from chaoslab_clients.platform import EndState, Platform, Timeout
from chaoslab_clients.strategy import Strategy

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
    ) -> None:
        self.platform = platform
        self.http = http
        self.api = api
        self.strategy = strategy
        self.operation = operation
        self.job = job
        self.transport = strategy.transport
        self.backoff = Backoff(strategy.backoff, platform.random)
        self.end: EndState | None = None
        self.on_trial = strategy.fallback is not None  # no stream has got through yet
        self._cursor = ""

    @property
    def cursor(self) -> str | None:
        """Where to resume: "" is the start, and None means that the app does not say."""
        return self._cursor if self.strategy.resume else None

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
        self._cursor = update.cursor or self._cursor
        self.end = update.end
        if not update.end and update.progress is not None:
            self.platform.screen.progress(self.operation, self.job.id, update.progress)

    async def ask_status(self) -> None:
        with self.attempt("status", self.strategy.short_timeout):
            response = await self.http.fetch(self.api.status(self.job))
            self.take(self.api.read_status(require_answer(self.api, "status", response)))
        self.backoff.reset()

    async def pause_after(self, failure: Failure) -> None:
        if failure.final:
            raise failure
        await self.platform.clock.sleep(self.backoff.next_delay(failure.retry_after))
        if isinstance(failure.__cause__, TimeoutError) and self.transport != "websocket":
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
