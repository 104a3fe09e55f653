"""The preflight: one job without faults, so that a mistake in the file is not taken for harm."""

from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import replace
from random import Random
from typing import NamedTuple

import trio

from chaoslab.devices.clock import AppClock
from chaoslab.devices.process import AppProcess
from chaoslab.runtime.recorder import Recorder
from chaoslab.systems.target.session import BUSY, POLL_S, RateLimiter, Session, TargetError
from chaoslab.systems.target.status_poller import StatusPoller, wait_for_end
from chaoslab.systems.target.watched_job import ADD_A_WITNESS, LOG_LAG_S
from chaoslab.target_file.model import TABLES, Preflight, Target
from chaoslab_clients.api import JobHandle
from chaoslab_clients.event_stream import EventStream
from chaoslab_clients.follower import NOT_FOUND_GRACE_S, Follower
from chaoslab_clients.http.messages import Unreadable
from chaoslab_clients.platform import EndState, Platform
from chaoslab_clients.requester import Failure, Requester
from chaoslab_clients.safeguards import Safeguards
from chaoslab_clients.stacks import PLAIN
from chaoslab_clients.transports import TRANSPORTS, sse
from chaoslab_reports.wording import listed

_MOST_JOBS = 3
_LONGEST_UNWATCHED_S = 60.0
_CANCELS_WITHIN_S = 1.0
_GRACE_S = 5.0  # for a stream to tell of an end that the status route already has


class _Seen(NamedTuple):
    """What a stream had given by some time."""

    states: tuple[str | None, ...] = ()
    refusal: bool = False


async def run_preflight(
    target: Target, transports: Collection[str], *, apps_leave: bool = False
) -> Preflight:
    """Tries a job, and another if that fails, perhaps by chance. Raises TargetError."""
    tried = tuple(name for name in TRANSPORTS if name in transports and TRANSPORTS[name].subscribes)
    can_ask = "status" in target.routes
    await _try_users(target)
    for failures in range(_MOST_JOBS):
        found = await (_try_one_job if can_ask else _try_each_stream)(target, tried)
        if found.state == "completed":
            if target.submit.stream and target.routes["events"].can_open:
                over_by = trio.current_time() + found.took
                await _try_resuming(target)
                await trio.sleep_until(over_by)  # or it would hold a place that the run needs
            cancels = apps_leave and can_ask and await _cancels_unwatched(target, found.took)
            return replace(found, failures=failures, cancels_unwatched=cancels)
    note = "every job failed even without faults, so the run cannot show whether a fault fails one"
    return replace(found, notes=(*found.notes, note))


async def _cancels_unwatched(target: Target, took: float) -> bool:
    """Whether a job fails if nobody asks about it. In a run, the lab's own questions hide that."""
    with closing(Session(target)) as session, suppress(TargetError):
        for name in (f"unwatched-{number}" for number in range(_MOST_JOBS)):
            job = await session.submit(name)
            await trio.sleep(took if target.app else min(took, _LONGEST_UNWATCHED_S))
            if (await StatusPoller(session, job).ask()).end != "failed":
                return False
        return True
    return False


async def follow_to_end(session: Session, job: JobHandle, transport: str | None = None) -> EndState:
    """The end of a job that has just been made, followed as an app would. Raises TargetError.

    With no status route, this is the job's one subscriber: on `transport`, or the first there is.
    """
    routes = session.target.routes
    if session.api.submit_streams or not (transport or "status" in routes):
        transport = next(name for name, each in TRANSPORTS.items() if each.route in routes)
    if transport and "status" not in routes:
        return await _TransportTrial(session, transport).follow_alone(job)

    async def keep_company(transport: str) -> None:
        with suppress(TargetError):
            await _TransportTrial(session, transport).follow(job)

    found: EndState | TargetError
    async with trio.open_nursery() as nursery:
        if transport:
            nursery.start_soon(keep_company, transport)
        try:
            found = await wait_for_end(session, job)
        except TargetError as problem:
            found = problem
        nursery.cancel_scope.cancel()
    if isinstance(found, TargetError):
        raise found
    return found


async def _try_users(target: Target) -> None:
    """Sets up each user but the first, whom the job will try."""
    pace = RateLimiter()
    for user in range(1, len(target.users)) if target.setup else ():
        await pace.wait()
        with closing(Session(target, user=user)) as session:
            try:
                await session.set_up()
            except TargetError as error:
                raise TargetError(f"[[users]] number {user + 1}: {error}") from None


async def _try_each_stream(target: Target, tried: tuple[str, ...]) -> Preflight:
    """Tries a target with no status route: a job for each transport, so that none is shared."""
    found = []
    for transport in tried or [None]:
        with closing(Session(target)) as session:
            began = trio.current_time()
            job = await session.submit("rehearsal")
            state = await follow_to_end(session, job, transport)
            found.append(Preflight(trio.current_time() - began, state, streams=tried))
            await _check_executions(session, state)
    note = (
        "with no status route, the lab knows a job's end only if a stream told it; to know the "
        f"rest, {ADD_A_WITNESS}"
    )
    worst = max(found, key=lambda each: (each.state == "failed", each.took))
    return replace(worst, notes=() if target.logs_ends else (note,))


async def _try_resuming(target: Target) -> None:
    """Leaves one more job's stream and comes back, since nothing else tries that route."""
    with closing(Session(target)) as session:
        api, job, cursor = session.api, await session.submit("resumed"), None
        stream = session.take_stream(job)
        assert stream is not None
        with (
            closing(stream),
            suppress(TargetError),
            session.explaining(stream.head.request),
            trio.move_on_after(_GRACE_S),
        ):
            while not api.can_open("events", cursor) and (got := await stream.read()) is not None:
                updates = filter(None, map(api.read_event, got))
                cursor = next((each.cursor for each in updates if each.cursor), None)
        if not api.can_open("events", cursor):
            return
        request = api.events(job, cursor, header_allowed=True)
        status = (await session.ask(replace(request, wants_body=False))).status
        if status // 100 != 4 or status in (408, 409, 425, 429):
            return
        # A server that cancels a job when its stream goes may refuse it too. The run shows that.
        await trio.sleep(_CANCELS_WITHIN_S)
        if "status" in target.routes:
            reading = await StatusPoller(session, job).ask()
            is_alive = not reading.problem and not reading.end
        else:
            is_alive = target.logs_ends and not session.logged("resumed").ends
        if is_alive or status == 405:
            raise TargetError(
                f"[events] does not work: it answered {status} for a running job. Check its "
                "`path`, or leave that out if a stream cannot be resumed"
            )


async def _check_executions(session: Session, state: EndState) -> None:
    """Raises TargetError if [executions] does not show the job that has just ended."""
    target = session.target
    if not target.executions or state != "completed":
        return
    lag = target.answer_timeout
    if not await session.count_executions("rehearsal", done_within=lag):
        hint = ". Check `started`, and that the server flushes each line" * bool(session.log)
        raise TargetError(f"[executions] counted 0 for an operation whose job had ended{hint}")
    closes = any(spec.ends_by_closing for spec in target.routes.values())
    with trio.move_on_after(LOG_LAG_S if closes and "status" not in target.routes else lag):
        while target.logs_ends and not session.logged("rehearsal").ends:  # noqa: ASYNC110
            await trio.sleep(POLL_S)
    await trio.sleep(POLL_S if session.log else 0)  # for a line that follows the end
    logged = session.logged("rehearsal")
    if logged.started > 1:
        raise TargetError(
            f"`started` in [executions] matched {logged.started} lines for a job that was "
            "submitted once. Unless its work really ran that often, give text that only the line "
            'of a start has, as in "started {operation}"'
        )
    if target.logs_ends and logged.ends != ("completed",):
        raise TargetError(
            "a job completed, and its lines in the log did not say so just once. Check "
            "`succeeded` and `failed` in [executions], and that each line is written at once"
        )


async def _try_one_job(target: Target, tried: tuple[str, ...]) -> Preflight:
    problems: list[TargetError] = []

    async def follow(stream: _TransportTrial) -> None:
        try:
            await stream.follow(job)
        except TargetError as problem:
            problems.append(problem)
            nursery.cancel_scope.cancel()

    def still_running() -> None:
        for stream in streams:
            stream.job_is_running()

    with closing(Session(target)) as session:
        began, took = trio.current_time(), 0.0
        job = await session.submit("rehearsal")
        streams = [_TransportTrial(session, each) for each in tried]
        async with trio.open_nursery() as nursery:
            for stream in streams:
                nursery.start_soon(follow, stream)
            try:
                state = await wait_for_end(session, job, still_running)
            except TargetError as problem:
                problems.append(problem)
            took = trio.current_time() - began
            nursery.cancel_scope.deadline = trio.current_time() + (0 if problems else _GRACE_S)
        if problems and took >= target.job_timeout and any(s.told_the_end for s in streams):
            raise TargetError(
                "a job's stream told of its end, and its status route never did, even without "
                "faults. If the file's states are right, a cache or a replica is giving a stale "
                f"status, and `chaoslab check` says more. {session.api.describe_states('status')}"
            )
        if problems:
            raise problems[0]
        seen, status = session.api.states_seen["status"], target.routes["status"]
        running = tuple(each for each in seen if each and not status.end_of(each))
        notes = tuple(stream.shortfall(running) for stream in streams if not stream.told_the_end)
        await _check_executions(session, state)
    never_html = state == "completed" and not session.api.html_seen
    return Preflight(took, state, running, notes, tried, never_html=never_html)


class _TransportTrial:
    """One transport, on trial. An app goes to the status route when it fails, and so may this."""

    def __init__(self, session: Session, transport: str) -> None:
        self.end: EndState | None = None
        self._session = session
        self._transport = TRANSPORTS[transport]
        self._table = f"[{TABLES[self._transport.route]}]"
        self._states = session.api.states_seen[self._transport.route]
        self._refusal: int | None = None  # the first status that was no passing trouble
        # What it had done by the last status request, and by the last that found the job running.
        self._so_far = self._while_running = _Seen()

    @property
    def told_the_end(self) -> bool:
        return self.end is not None

    def job_is_running(self) -> None:
        self._while_running = self._so_far
        self._so_far = _Seen(tuple(self._states), self._refusal is not None)

    def shortfall(self, running: Collection[str]) -> str:
        """Why the transport told of no end.

        Raises TargetError if a mistake in the file could be why.
        """
        if self._refusal and self._while_running.refusal and not self._states:
            raise self._error(f"it answered {self._refusal}. Check its `path`, and the credentials")
        states = self._session.api.describe_states(self._transport.route)
        known = {*running, *self._while_running.states}
        if self._states and (list(self._states) == [None] or self._states.keys() - known - {None}):
            raise TargetError(
                f"a job ended, and {self._table} never said so, even without faults: {states}"
            )
        said = listed(f'"{state}"' for state in self._states if state) or "nothing"
        how = f"answered {self._refusal}" if self._refusal and not self._states else f"said {said}"
        return (
            f"even without faults, {self._table} never told of a job's end (it {how}), so an app "
            "learns of that only from the status route"
        )

    async def follow_alone(self, job: JobHandle) -> EndState:
        """Follows a job that nothing else can tell of. Raises TargetError."""
        session, route = self._session, self._transport.route
        problems: list[TargetError] = []

        async def stop_after_the_log() -> None:
            name = job.values.get("operation", "")
            while session.log and not session.log.read(name).ends:  # noqa: ASYNC110
                await trio.sleep(POLL_S)
            await trio.sleep(_GRACE_S)
            nursery.cancel_scope.cancel()

        with trio.move_on_after(session.target.job_timeout) as limit:
            async with trio.open_nursery() as nursery:
                if session.target.logs_ends:
                    nursery.start_soon(stop_after_the_log)
                try:
                    await self.follow(job, until_refused=True)
                except TargetError as problem:
                    problems.append(problem)
                nursery.cancel_scope.cancel()
        if self.end:
            return self.end
        if problems or limit.cancelled_caught:
            raise problems[0] if problems else TargetError(session.never_ended(route))
        if self._refusal and not self._states:
            raise self._error(f"it answered {self._refusal}. Check its `path`, and the credentials")
        closing_hint = ", or if it just closes at the end, say `ends_by_closing = true`"
        if session.target.routes[route].ends_by_closing:
            closing_hint = (
                ". It was cut, or came with neither chunks nor a length, so that its end looks "
                "like a cut"
            )
        states = session.api.describe_states(route)
        raise TargetError(
            f"{self._table} never told of the job's end, even without faults: "
            f"{states}{closing_hint * (route == 'events')}"
        )

    async def follow(self, job: JobHandle, *, until_refused: bool = False) -> None:
        """Follows the job to its end, or for as long as there is a way to."""
        session, route = self._session, self._transport.route
        unobserved = AppProcess(Recorder(trio.current_time), {}, lambda: None, lambda _: None)
        unobserved.cut_off("")
        clock, network = AppClock(), session.network
        platform = Platform(
            clock, clock, network, unobserved, unobserved, unobserved, Random(), PLAIN
        )
        http = session.new_client()
        requester = Requester(platform, http, session.api, Safeguards(watchdog=None), "rehearsal")
        follower = Follower(requester, job, self._transport)
        stream = session.take_stream(job) if route == "events" else None
        known_by = trio.current_time() + NOT_FOUND_GRACE_S
        try:
            while not follower.end and (stream or session.api.can_open(route, follower.cursor)):
                try:
                    await self._try(follower, stream)
                except Failure as failure:
                    self._note(failure)
                    if until_refused and self._refusal and trio.current_time() > known_by:
                        break
                    await trio.sleep(max(2 * POLL_S, failure.retry_after))
                stream = None
            self.end = follower.end
        finally:
            http.renew_pool()

    async def _try(self, follower: Follower, stream: EventStream | None) -> None:
        if stream is None:
            await self._session.pace.wait()
            await self._transport.follow(follower)
            return
        with closing(stream), follower.attempt_stream("events") as watchdog:
            await sse.read_answer(follower, stream, watchdog, lambda: None)

    def _note(self, failure: Failure) -> None:
        if isinstance(failure.__cause__, Unreadable):
            raise self._error(str(failure.__cause__))
        if isinstance(failure.__cause__, ConnectionRefusedError):
            raise self._error(str(failure))
        status = failure.status  # an app cannot see why a WebSocket was refused, but the lab can
        if status == 429:
            self._session.pace.limited(failure.retry_after)
        elif status and status not in BUSY and not self._refusal:
            self._refusal = status

    def _error(self, problem: str) -> TargetError:
        text = f"{self._table} does not work: {problem}"
        return TargetError(self._session.target.redact.excerpt(text))
