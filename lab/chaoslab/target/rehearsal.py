"""One job without faults, before a run: a mistake in the file must not pass for a missed result."""

from collections.abc import Collection
from contextlib import closing
from random import Random

import trio

from chaoslab.device.clock import AppClock
from chaoslab.device.process import AppProcess
from chaoslab.recorder import Recorder
from chaoslab.target.model import TABLES, Preflight, Target
from chaoslab.target.session import BUSY, NOT_THERE_YET_S, POLL_S, Session, TargetError
from chaoslab_clients.api import Job, Route
from chaoslab_clients.attempt import Failure
from chaoslab_clients.follower import Follower
from chaoslab_clients.http import HttpClient
from chaoslab_clients.messages import Unreadable
from chaoslab_clients.platform import Platform
from chaoslab_clients.strategy import Strategy, Transport
from chaoslab_clients.transports import FOLLOW

ROUTES: dict[Transport, Route] = {"sse": "events", "long-poll": "poll", "websocket": "socket"}

_GRACE_S = 5.0  # for a stream to tell of an end that the status route already has


async def rehearse(target: Target, transports: Collection[Transport]) -> Preflight:
    """Raises TargetError."""
    problems: list[TargetError] = []

    async def follow(transport: Transport) -> None:
        try:
            await _follow(session, transport, job)
        except TargetError as problem:
            problems.append(problem)
            nursery.cancel_scope.cancel()
        else:
            waiting.remove(transport)

    with closing(Session(target)) as session:
        began, took = trio.current_time(), 0.0
        job = await session.submit("rehearsal", "rehearsal")
        waiting = [transport for transport in ROUTES if transport in transports]
        async with trio.open_nursery() as nursery:
            for transport in waiting:
                nursery.start_soon(follow, transport)
            try:
                state = await session.wait_for_end(job)
            except TargetError as problem:
                problems.append(problem)
            took = trio.current_time() - began
            nursery.cancel_scope.deadline = trio.current_time() + (0 if problems else _GRACE_S)
        if problems:
            raise problems[0]
        # A stream that says nothing at all is the server's flaw, and for the run to show.
        for route in (ROUTES[transport] for transport in waiting):
            if session.api.states_seen[route]:
                raise TargetError(
                    f"a job ended, and [{TABLES[route]}] never said so, even without faults: "
                    + session.api.describe_states(route)
                )
        if target.executions and not await session.count_executions(
            "rehearsal", done_within=target.answer_timeout
        ):
            raise TargetError("[executions] counted 0 for an operation whose job had ended")
    seen, status = session.api.states_seen["status"], target.routes["status"]
    return Preflight(took, state, tuple(s for s in seen if s and not status.end_of(s)))


async def _follow(session: Session, transport: Transport, job: Job) -> None:
    unobserved = AppProcess(Recorder(trio.current_time), {}, lambda: None, lambda _: None)
    unobserved.cut_off("")
    platform = Platform(
        AppClock(), session.network, unobserved, unobserved, unobserved, Random(), browser=False
    )
    http = HttpClient(session.network, browser=False)
    strategy = Strategy(transport, watchdog=None)
    follower = Follower(platform, http, session.api, strategy, "rehearsal", job)
    known_by = trio.current_time() + NOT_THERE_YET_S
    try:
        while not follower.end:
            try:
                await FOLLOW[transport](follower)
            except Failure as failure:
                passing = (*BUSY, 404) if trio.current_time() < known_by else BUSY
                if isinstance(failure.__cause__, Unreadable):
                    problem = str(failure.__cause__)
                elif str(failure).isdecimal() and int(str(failure)) not in passing:
                    problem = f"it answered {failure}. Check its `path`, and the credentials"
                elif isinstance(failure.__cause__, ConnectionRefusedError):
                    problem = str(failure)
                else:
                    await trio.sleep(max(POLL_S, failure.retry_after))
                    continue
                text = f"[{TABLES[ROUTES[transport]]}] does not work: {problem}"
                raise TargetError(session.target.redact.excerpt(text)) from None
    finally:
        http.close_idle()
