"""The app: its life cycle, and each operation from the tap to its end on the screen."""

from collections.abc import Awaitable
from contextlib import closing, suppress
from dataclasses import replace

import msgspec
import trio

from chaoslab_clients.api import JobApi, JobHandle, LookupApi, Submission
from chaoslab_clients.event_stream import EventStream
from chaoslab_clients.follower import Follower
from chaoslab_clients.http.client import HttpClient
from chaoslab_clients.http.events import ProtocolError
from chaoslab_clients.http.messages import Request, Unreadable
from chaoslab_clients.outbox import Outbox
from chaoslab_clients.pending import Pending, new_key
from chaoslab_clients.platform import EndState, Platform, Tasks, Timeout
from chaoslab_clients.requester import Failure, Requester
from chaoslab_clients.strategy import Strategy
from chaoslab_clients.transports import poll, sse

_LOGIN_S = 10.0


class App:
    """An app, from launch until it is killed. The device calls it as an operating system would.

    It takes up the operations that an earlier launch had saved.
    """

    __slots__ = ("_operations", "_tasks", "api", "http", "platform", "strategy")

    def __init__(self, platform: Platform, api: JobApi, strategy: Strategy, tasks: Tasks) -> None:
        self.platform = platform
        self.api = api
        self.strategy = strategy
        self.http = HttpClient(
            platform.network,
            platform.stack_clock,
            platform.stack,
            platform.http,
            tasks,
            strategy.ping_on(platform.stack),
            api.account,
        )
        self._tasks = tasks
        self._operations: dict[str, AppOperation] = {}
        for text in platform.storage.saved():
            tasks.start_soon(self._add(msgspec.json.decode(text, type=Pending)).carry_on)

    async def log_in(self) -> None:
        """Tries to, once. If that fails, the first request will."""
        with suppress(OSError, ProtocolError, Unreadable), self.platform.clock.timeout(_LOGIN_S):
            await self.http.set_up()

    def tap(self, submission: Submission) -> None:
        """Starts an operation. A second tap on one that the app still knows reuses its key."""
        self._operations = {name: o for name, o in self._operations.items() if not o.finished}
        operation = self._operations.get(submission.operation) or self._add(
            Pending.new(submission, self.strategy, self.platform)
        )
        operation.save()  # before anything can come between the tap and its record
        self._tasks.start_soon(operation.tap)

    def send(self, operation: str, data: str) -> bool:
        """Takes the person's message, if the app has that operation open, and says whether."""
        known = self._operations.get(operation)
        if known is None or known.finished or known.outbox is None:
            return False
        known.outbox.add(data)
        return True

    def came_back(self) -> None:
        """Tells the app that it is in the foreground again, or that the device has a network."""
        # Not in a page, where each change of tab would cost the whole browser its connections.
        if self.strategy.renews_pool(self.platform.stack) and not self.platform.browser:
            self.http.renew_pool()  # its connections may have died meanwhile
        for operation in self._operations.values():
            operation.came_back()

    def _add(self, pending: Pending) -> "AppOperation":
        operation = AppOperation(self, pending)
        self._operations[pending.submission.operation] = operation
        if operation.outbox:
            self._tasks.start_soon(operation.outbox.post_messages)
        return operation


class AppOperation:
    """One thing that the person asked for, however often it is tapped or sent.

    Each tap starts a flow of its own, and the first flow to learn the end shows it.
    """

    __slots__ = (
        "_api", "_fallback", "_flows", "_followed", "_id", "_interruptible", "_pending",
        "_platform", "_requester", "_steps", "_strategy", "_transport", "outbox",
    )  # fmt: skip

    def __init__(self, app: App, pending: Pending) -> None:
        platform, api, strategy = app.platform, app.api, app.strategy
        self._platform, self._api, self._strategy = platform, api, strategy
        self._transport, *fallback = strategy.transports
        self._fallback = fallback[0] if fallback else None
        self._pending = pending
        self._id = pending.submission.operation
        self._followed: tuple[str, ...] = ()  # jobs
        self._flows = 0
        self._steps: list[trio.CancelScope] = []  # each flow's submitting or following
        self._interruptible: list[trio.CancelScope] = []  # those that coming back starts again
        self._requester = Requester(
            platform, app.http, api, strategy, self._id, pending.not_before, self._save_not_before
        )
        self.outbox = None
        if pending.conversation:
            over_socket = self._transport.own_socket
            self.outbox = Outbox(self._requester, pending, self.save, over_socket=over_socket)

    @property
    def finished(self) -> bool:
        return self._pending.finished

    def carry_on(self) -> Awaitable[None]:
        """Takes it up again after a relaunch."""
        return self._flow(self._pending.job, came_back=True)

    def tap(self) -> Awaitable[None]:
        return self._flow(None, came_back=False)

    def came_back(self) -> None:
        if self._strategy.reconcile:
            while self._interruptible:
                self._interruptible.pop().cancel()

    async def _flow(self, job: JobHandle | None, *, came_back: bool) -> None:
        if self.finished:
            return
        self._flows += 1
        try:
            follower = self._follower_of(job) if job else await self._submit()
            if follower and (follower.end or follower.job.id not in self._followed):
                self._followed += ((job := follower.job).id,)
                await self._follow(follower, came_back=came_back)
                if follower.end:
                    self._finish(job, follower.end)
        except Failure:
            if job:  # a second tap that is still submitting must be able to follow it
                self._followed = tuple(each for each in self._followed if each != job.id)
            if self._flows == 1 and not self.finished:
                self._platform.screen.error(self._id)
                self._forget()
        finally:
            self._flows -= 1

    def _new_step(self) -> trio.CancelScope:
        """A scope that is cancelled once the operation has finished."""
        self._steps = [each for each in self._steps if not each.cancel_called]
        self._steps.append(scope := trio.CancelScope())
        return scope

    async def _submit(self) -> Follower | None:
        """The follower of the job, or None if the end has come meanwhile, as by a held submit."""
        # Sending it again early is safe only with a key, and must not use up counted retries.
        restartable = self._pending.key is not None and self._strategy.retries is None
        restartable &= self._api.takes_keys or not self._api.submit_streams
        streamed: list[Follower] = []  # once a submit's stream has given a way back to its job
        while not streamed:
            if self.finished:
                return None
            with self._new_step() as scope:
                if restartable:
                    self._interruptible.append(scope)
                return await self._submit_with_retries(streamed, scope)
        await self._follow(streamed[0], came_back=True)  # since that is what cancels a scope
        return streamed[0]

    async def _submit_with_retries(
        self, streamed: list[Follower], scope: trio.CancelScope
    ) -> Follower | None:
        strategy, requester, api = self._strategy, self._requester, self._api
        wait, backoff, retried = self._transport.holds_submit, requester.new_backoff(), 0
        await requester.obey_retry_after()
        while True:
            try:
                if job := await self._look_up():
                    return self._accept(job)
                with requester.attempt("submit", strategy.submit_timeout) as limit:
                    request = api.submit(self._pending.submission, self._key(), wait=wait)
                    if api.submit_streams:
                        return await self._read_stream(request, limit, streamed, scope)
                    response = await requester.fetch("submit", request)
                    job = api.read_job(response)
                    end = api.read_status(response).end if wait else None
                break
            except Failure as failure:
                if streamed:
                    await streamed[0].pause_after(failure)
                    return streamed[0]
                excluded = strategy.retry_on == "network-error" and not failure.is_network_error
                if failure.final or excluded or retried == strategy.retries:
                    raise
                retried += 1
                await requester.pause(backoff, failure)
        if end:
            self._finish(job, end)
            return None
        return self._accept(job)

    async def _read_stream(
        self, request: Request, limit: Timeout, streamed: list[Follower], scope: trio.CancelScope
    ) -> Follower:
        """Sends a submit whose answer is the job's stream, and reads that to the job's end.

        If it breaks before the app has another way to the job, it is a submit that has failed.
        """
        api, requester = self._api, self._requester

        def keep_way_back() -> None:
            resumes = api.can_open("events", follower.cursor)
            is_better = resumes and not (follower.job.cursor or api.can_open("events"))
            if is_better or (not streamed and (resumes or api.can_open("status"))):
                streamed[:] = [follower]
                follower.change_to(self._transport if resumes else poll.TRANSPORT)
                first = None if api.can_open("events") else follower.cursor
                self._pending.job = follower.job = replace(follower.job, cursor=first)
                self.save()
                self._interruptible.append(scope)

        with closing(await requester.http.open(request)) as response:
            requester.require_answer("submit", response.head)
            limit.restart(self._strategy.watchdog)
            stream = EventStream(api, response)
            follower = Follower(requester, await stream.read_job(), self._transport)
            keep_way_back()
            self._platform.screen.accepted(self._id, follower.job.id)
            await sse.read_answer(follower, stream, limit, keep_way_back)
        return follower

    def _key(self) -> str | None:
        strategy = self._strategy
        if strategy.idempotency_key and strategy.key_scope == "request":
            return new_key(self._platform.random)
        return self._pending.key

    async def _look_up(self) -> JobHandle | None:
        """Finds the job of an old tap, whose key may have expired and would make a second job."""
        api, after = self._api, self._strategy.lookup_after
        age = self._platform.clock.wall_time() - self._pending.tapped_at
        if after is None or age < after or not isinstance(api, LookupApi):
            return None
        with self._requester.attempt("lookup", self._strategy.short_timeout):
            response = await self._requester.fetch("status", api.lookup(self._pending.submission))
            return api.read_lookup(response)

    def _accept(self, job: JobHandle) -> Follower:
        self._pending.job = job
        self.save()
        self._platform.screen.accepted(self._id, job.id)
        if self.outbox:
            self.outbox.wake()
        return self._follower_of(job)

    def _follower_of(self, job: JobHandle) -> Follower:
        is_open = self._api.can_open(self._transport.route, job.cursor)
        transport = self._transport if is_open else poll.TRANSPORT
        return Follower(self._requester, job, transport, self._fallback, self.outbox)

    async def _follow(self, follower: Follower, *, came_back: bool) -> None:
        while not (follower.end or self.finished):
            with self._new_step() as scope:
                self._interruptible.append(scope)
                await follower.run(came_back=came_back)
            came_back = True

    def _save_not_before(self, until: float) -> None:
        self._pending.not_before = until
        self.save()

    def save(self) -> None:
        if self._pending.done_with:
            self._platform.storage.remove(self._id)
        elif self._strategy.persist:
            self._platform.storage.save(self._id, msgspec.json.encode(self._pending).decode())

    def _finish(self, job: JobHandle, state: EndState) -> None:
        if not self.finished:
            self._platform.screen.end(self._id, job.id, state)
            self._forget()

    def _forget(self) -> None:
        self._pending.finished = True
        self.save()
        if self.outbox:
            self.outbox.wake()
        for step in self._steps:
            step.cancel()
