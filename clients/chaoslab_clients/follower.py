"""Following a job: the `Transport` record, and the `Follower` whose state transports share."""

import math
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import get_args

import trio

from chaoslab_clients.api import JobHandle, JobUpdate, Route
from chaoslab_clients.outbox import Outbox
from chaoslab_clients.platform import EndState, Timeout
from chaoslab_clients.requester import Failure, Requester
from chaoslab_clients.safeguards import Safeguards

STUCK_AFTER_S = 2.0  # from then on, nothing waits for a status request
BROWSER_CONNECTIONS = 6
BUSY_FOR_S = 10.0  # how long a server that has refused a status request counts as overloaded
EXCUSED_SILENCES = 2  # silence is mostly the network's doing, and resuming cures it
NOT_FOUND_GRACE_S = 5.0  # a replica may not know of a new job at once


@dataclass(frozen=True, kw_only=True)
class Transport:
    """A way for an app to learn how a job ends, and all that other code knows of it."""

    name: str
    words: str  # in a strategy's description; `{key}` stands for one of the strategy's settings
    meaning: str  # its line in the manual
    strategy: str | None  # the name of its built-in strategy, which has every safeguard on
    # Returns once `follower.end` is set, or raises a Failure, after which it may be called again.
    follow: Callable[["Follower"], Awaitable[None]]
    route: Route  # of the API, which is also a table of a target file
    streams: bool = False  # news comes on one long response, which a proxy may not let through
    own_socket: bool = False  # outside the HTTP pool; it carries the person's messages too
    event_source: bool = False  # the app can leave its reconnecting to the stack's stream reader
    polls: bool = False  # it asks for the status on a timer, so reconciling would add nothing
    holds_submit: bool = False  # the end comes in the answer to the submit

    def __post_init__(self) -> None:
        if self.route not in (routes := [each for each in get_args(Route) if each != "submit"]):
            raise ValueError(f'The transport "{self.name}" needs a `route` out of {routes}.')
        try:
            self.words.format_map(vars(Safeguards()))
        except KeyError as key:
            raise ValueError(f'The transport "{self.name}" names {key}: no such setting.') from None

    @property
    def subscribes(self) -> bool:
        """Whether it gets every event of the job. Only then do `watchdog` and `resume` apply."""
        return self.route != "status"

    @property
    def waits(self) -> bool:
        """Whether it brings the end to a person who stays in the app."""
        return self.subscribes or self.polls


class Follower:
    """Follows one job to its end. It outlives connections, and a change of transport."""

    def __init__(
        self,
        requester: Requester,
        job: JobHandle,
        transport: Transport,
        fallback: Transport | None = None,
        outbox: Outbox | None = None,
    ) -> None:
        self.requester, self.job, self.outbox = requester, job, outbox
        self.api, self.safeguards = requester.api, requester.safeguards
        self.platform, self.clock = requester.platform, requester.platform.clock
        self.end: EndState | None = None
        self.socket_has_opened = False
        self.stream_answered = False  # since the app last came back
        self._transport = transport
        self._fallback = fallback  # until a stream has got through
        self._backoff = requester.new_backoff()
        self._cursor = outbox.conversation.cursor if outbox else ""
        self._subscribed = False  # the present try has got as far as the transport
        self._silences = 0
        self._failures = 0  # tries in a row, since the server was last heard from
        self._busy_until = -math.inf
        self._stream_is_gone = False  # the status has answered, and no stream has since
        self._missing_since: float | None = None  # the status has been 404 since then
        self._has_status = self.api.can_open("status")

    @property
    def cursor(self) -> str | None:
        """Where to resume: "" is the start, and None means that the app does not say."""
        return self._cursor if self.safeguards.resume else None

    def change_to(self, transport: Transport) -> None:
        self._transport, self._fallback = transport, None

    @property
    def on_trial(self) -> bool:
        """Whether a failure of the stream would change the transport."""
        return self._fallback is not None

    async def run(self, *, came_back: bool) -> None:
        """Follows the job until `end` is set. Raises the Failure at which the app gives up.

        A status request takes the place of the next try at a failed stream, after the same pause,
        so an outage sees no more requests for it.
        """
        self._start_afresh()
        reconcile = came_back and self.safeguards.reconcile and not self._transport.polls
        reconcile &= self._has_status  # without, it is the new stream that brings the news
        check = False
        while self.end is None:
            await self.requester.obey_retry_after()
            self._subscribed = False
            try:
                if reconcile:
                    await (self._catch_up() if self._transport.subscribes else self.ask_status())
                elif check:
                    await self._check_status()
                else:
                    await self._subscribe()
                reconcile = check = False
            except Failure as failure:
                # Only an app that has no stream to go back to asks until it has an answer.
                reconcile, check = reconcile and not self._transport.subscribes, False
                if not self._subscribed or self._transport.polls:
                    await self.pause_after(failure)
                elif self._fallback:
                    self.change_to(self._fallback)
                    self.requester.note_retry_after(failure)
                    if self.outbox:
                        self.outbox.choose_way(over_socket=self._transport.own_socket)
                elif self.safeguards.checks_status and self._has_status:
                    check = self._doubts_stream(failure)
                    await self._pause(failure)
                else:
                    await self.pause_after(failure)

    @property
    def silence_limit(self) -> float | None:
        """How long a stream may say nothing before the app gives it up."""
        return self.safeguards.fallback_after if self.on_trial else self.safeguards.watchdog

    def attempt_stream(self, route: Route) -> AbstractContextManager[Timeout]:
        """Times and logs one try at a stream. Give its watchdog to `heard`."""
        return self.requester.attempt(route, self.silence_limit)

    def heard(self, watchdog: Timeout) -> None:
        """Notes that a stream or a long poll has shown that it is alive."""
        watchdog.restart(self.safeguards.watchdog)
        self._start_afresh()
        self._fallback, self._stream_is_gone, self.stream_answered = None, False, True

    def take(self, update: JobUpdate | None) -> None:
        """Takes in news of the job: moves the cursor, and shows progress or notes the end."""
        if update is None or self.end:
            return
        if self.outbox and update.cursor:
            if update.cursor == self._cursor and not update.end:
                return  # the status again, and no new message
            self.outbox.note_cursor(update.cursor)
        self._cursor = update.cursor or self._cursor
        self.end = update.end
        if not update.end and update.progress is not None:
            self.platform.screen.progress(self.requester.operation, self.job.id, update.progress)

    async def ask_status(self) -> None:
        """Asks for the job's status once, and takes it in. Raises Failure."""
        self._take_status(await self._fetch_status())
        self._backoff.reset()

    async def take_closing(self) -> None:
        """Takes in that the server has closed a stream, as it does once a job is over."""
        if self._has_status:
            self._take_status(await self._fetch_status())
        else:
            self.take(JobUpdate("completed"))

    async def pause_after(self, failure: Failure) -> None:
        """Waits before the next try, or raises the failure if it is final."""
        if failure.final:
            raise failure
        await self._pause(failure)

    def end_round(self, failure: Failure) -> None:
        """Notes a failure that is not retried: the next try is a new request, at its usual time."""
        self._count(failure)
        self.requester.note_retry_after(failure)
        self._backoff.reset()

    def _start_afresh(self) -> None:
        self._backoff.reset()
        self._failures = 0

    def _count(self, failure: Failure) -> None:
        """Raises the failure, as a final one, if `follow_retries` are used up."""
        if self._failures == self.safeguards.follow_retries:
            failure.final = True
            raise failure
        self._failures += 1

    async def _subscribe(self) -> None:
        self._subscribed = True
        await self._transport.follow(self)
        if self.end is None:  # calling it again might never let time pass
            name = self._transport.name
            raise RuntimeError(f'The transport "{name}" returned before the job ended.')

    async def _catch_up(self) -> None:
        """Asks for the status once, and subscribes beside it if it is stuck. Raises Failure.

        If it then times out, a stream that has no answer either is not worth a whole watchdog.
        """
        failures: list[Failure] = []
        self.stream_answered = False

        async def ask() -> None:
            try:
                update = await self._fetch_status()
                if update.end or not self._subscribed:  # or else the stream may have newer news
                    self._take_status(update)
                self._backoff.reset()
            except Failure as failure:
                self.requester.note_retry_after(failure)
                if not self._subscribed or (failure.timed_out and not self.stream_answered):
                    failures.append(failure)
            if failures or self.end or not self._subscribed:
                nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(ask)
            await self.clock.sleep(STUCK_AFTER_S)
            await trio.lowlevel.checkpoint_if_cancelled()
            try:
                await self._subscribe()
            except Failure as failure:
                failures.append(failure)
            nursery.cancel_scope.cancel()
        if failures and not self.end:
            raise failures[0]

    async def _check_status(self) -> None:
        """Asks for the status after a stream has failed.

        That it answers does not mend the stream, so the backoff goes on growing.
        """
        update = await self._fetch_status()
        # A stream that comes back replays what was missed, which the status would jump over.
        if update.end or self._stream_is_gone:
            self._take_status(update)
        self._stream_is_gone = True

    def _doubts_stream(self, failure: Failure) -> bool:
        """Whether the next try, after this failure of the stream, goes to the status route."""
        self._silences += failure.timed_out
        if failure.timed_out and self._silences <= EXCUSED_SILENCES:
            return False
        if self._transport.own_socket and self._stream_is_gone and not self.socket_has_opened:
            return False  # it is not that the job is over; to go on by polling is a `fallback`
        # Two requests for each device would slow a herd's way back through a busy server.
        return failure.final or self.clock.now() >= self._busy_until

    async def _pause(self, failure: Failure) -> None:
        self._count(failure)
        await self.requester.pause(self._backoff, failure)
        if failure.timed_out and not self._transport.own_socket:
            await self._shed_idle_connections()

    async def _fetch_status(self) -> JobUpdate:
        try:
            with self.requester.attempt("status", self.safeguards.short_timeout):
                response = await self.requester.fetch("status", self.api.status(self.job))
                update = self.api.read_status(response)
        except Failure as failure:
            if failure.status in (429, 503):
                self._busy_until = self.clock.now() + BUSY_FOR_S
            if failure.status == 404 and self._may_yet_appear():
                failure.final = False
            raise
        self._missing_since, self._failures = None, 0
        return update

    def _take_status(self, update: JobUpdate) -> None:
        # In a two-way run it only tests the connection: taking it would jump over messages.
        if not (self.outbox and self._transport.subscribes):
            self.take(update)

    def _may_yet_appear(self) -> bool:
        now = self.clock.now()
        if self._missing_since is None:
            self._missing_since = now
        return self.safeguards.checks_status and now - self._missing_since < NOT_FOUND_GRACE_S

    async def _shed_idle_connections(self) -> None:
        """Gets rid of idle connections, which whatever silenced another has likely killed too.

        Each would cost a timeout. JavaScript cannot close them, but knows that it has some if its
        requests have overlapped. It uses them up with requests for the status.
        """
        renewed = self.safeguards.renews_pool(self.platform.stack)
        can_ask = self.safeguards.reconcile and self._has_status
        if can_ask and self.requester.http.has_idle and not renewed:

            async def ask() -> None:
                try:
                    await self.ask_status()
                except Failure as failure:
                    if failure.timed_out:
                        return
                    self.requester.note_retry_after(failure)
                nursery.cancel_scope.cancel()

            async with trio.open_nursery() as nursery:
                for _ in range(BROWSER_CONNECTIONS):
                    nursery.start_soon(ask)
                    await self.clock.sleep(STUCK_AFTER_S)
