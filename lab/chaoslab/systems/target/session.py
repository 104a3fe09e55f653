"""Asks a target directly, with a time limit, and puts whatever goes wrong into one safe message."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass
from typing import TypeVar

import trio

from chaoslab.config.times import write_time
from chaoslab.devices.clock import AppClock
from chaoslab.errors import UsageError
from chaoslab.runtime.virtual_clock import random_bytes
from chaoslab.systems.target.app import running_app
from chaoslab.systems.target.execution_log import LoggedWork, LogReader, reader_of
from chaoslab.systems.target.network import DirectNetwork
from chaoslab.target_file.account import TargetAccount
from chaoslab.target_file.api import TargetApi
from chaoslab.target_file.model import ExecutionsLog, Target
from chaoslab_clients.api import JobHandle, Route, Submission
from chaoslab_clients.event_stream import EventStream
from chaoslab_clients.http import messages
from chaoslab_clients.http.client import HttpClient
from chaoslab_clients.http.events import ProtocolError
from chaoslab_clients.http.messages import NotFound, Request, Response, SetupFailed, Unreadable
from chaoslab_clients.platform import Connector

POLL_S = 0.25
BUSY = (429, 502, 503, 504)
GONE = (404, 410)
MOST_REQUESTS_PER_S = 50

# Between questions, once a rate limit is known: at first, at the least and at the most.
_FIRST_GAP_S, _LEAST_GAP_S, _MOST_GAP_S = 0.5, 0.25, 2.0
_EASING = 0.95

Read = TypeVar("Read")

_ADVICE = {
    401: "Check the credentials in [headers].",
    403: "Check the credentials in [headers].",
    404: "Check `base_url` and the route's `path`.",
    405: "Check the route's `path` and `method`.",
}


class TargetError(UsageError):
    """A failure to get an answer from a target, in redacted words, with its `status` if any."""

    def __init__(
        self, text: str, status: int | None = None, *, ends_in_quote: bool = False
    ) -> None:
        super().__init__(text)
        self.status = status
        self.sentence = text if ends_in_quote else text.rstrip(".") + "."


def new_salt() -> str:
    return random_bytes(6).hex()


def retry_after(response: Response) -> float:
    """The pause that the answer asks for, and a short one if it does not say."""
    return max(POLL_S, messages.retry_after(response) or 2 * POLL_S)


class RateLimiter:
    """Spaces the lab's own questions, so that they are a bounded load and leave the apps room."""

    def __init__(self, most_per_s: float = MOST_REQUESTS_PER_S) -> None:
        self.was_limited = False
        self._gap = 1 / most_per_s
        self._free_at = self._held_until = 0.0
        self._queue = trio.StrictFIFOLock()

    @property
    def held_for(self) -> float:
        """How much longer the target has asked to be left alone."""
        return max(0.0, self._held_until - trio.current_time())

    async def wait(self) -> None:
        """Waits for this question's turn."""
        if not self._gap:
            return
        async with self._queue:
            while True:
                await trio.sleep_until(max(self._free_at, self._held_until))
                if not self.held_for:  # or a refusal came meanwhile
                    break
            self._free_at = trio.current_time() + self._gap
            if self.was_limited:
                self._gap = max(_LEAST_GAP_S, self._gap * _EASING)

    def limited(self, seconds: float) -> None:
        """Slows down, as the target has asked, and first waits that long."""
        # Refusals that were on their way together are one piece of news.
        if not self.held_for:
            self._gap = min(max(2 * self._gap, _FIRST_GAP_S), _MOST_GAP_S)
        self.was_limited = True
        self._held_until = max(self._held_until, trio.current_time() + max(seconds, self._gap))


def is_rate_limit(response: Response) -> bool:
    """Whether an answer says outright that the caller should slow down."""
    says_when = "retry-after" in response.headers
    return response.status == 429 or (response.status in (403, 503) and says_when)


@dataclass(frozen=True)
class Started:
    """What came of one submit. A `stream` must be closed."""

    response: Response  # with its body, unless that is the stream
    job: JobHandle | None = None
    stream: EventStream | None = None
    problem: TargetError | None = None  # why it has no job


class Session:
    """The lab's own client of a target, as one user. Sessions that run together share a `pace`."""

    def __init__(
        self,
        target: Target,
        salt: str | None = None,
        pace: RateLimiter | None = None,
        user: int = 0,
    ) -> None:
        self.target = target
        self.pace = pace or RateLimiter()
        self.api = TargetApi(target, salt or new_salt(), user)
        self.network = DirectNetwork(target)
        log = target.executions
        self.log: LogReader | None = None
        if isinstance(log, ExecutionsLog):
            self.log = running_app().log if target.app else reader_of(log)
        self._http = self.new_client()
        self._streams: list[tuple[JobHandle, EventStream]] = []

    def new_client(self, network: Connector | None = None) -> HttpClient:
        """A client with connections of its own, and with this user's login and cookies."""
        return HttpClient(network or self.network, AppClock(), account=self.api.account)

    def for_account(self, account: TargetAccount) -> "Session":
        """A session for another user, on this one's connections, and so closed with it."""
        twin = copy(self)
        twin.api = copy(self.api)
        twin.api.account, twin._http = account, self._http.for_account(account)
        return twin

    def close(self) -> None:
        while self._streams:
            self._streams.pop()[1].close()
        self._http.renew_pool()

    async def set_up(self) -> None:
        """Goes through [[setup]] now, as the first request would. Raises TargetError."""
        with self._answered_in_time(Request("[[setup]] at", self.target.origin, "")):
            await self._http.set_up()

    async def fetch(self, request: Request) -> Response:
        """Sends one request. Any status is an answer; raises TargetError if there is none."""
        if not request.reads_only:
            self._http.renew_pool()  # on a reused connection, it could be sent twice
        with self._answered_in_time(request):
            return await self._http.fetch(request)

    async def start(self, request: Request, network: Connector | None = None) -> Started:
        """Sends any submit once, on a connection of its own. Raises TargetError if unanswered."""
        http = self.new_client(network)
        with ExitStack() as opened, self._answered_in_time(request):
            opened.callback(http.renew_pool)
            await http.set_up()
            http.renew_pool()
            response = await http.open(request)
            with ExitStack() as unwanted:
                unwanted.callback(response.close)
                head = response.head
                if not (self.api.submit_streams and self.api.is_answer("submit", head.status)):
                    return self._started(await response.read_all())
                started = await self._stream_started(EventStream(self.api, response))
                if started.stream:
                    unwanted.pop_all()
                return started

    def _started(self, response: Response) -> Started:
        try:
            return Started(response, self.read("submit", response, self.api.read_job))
        except TargetError as problem:
            return Started(response, problem=problem)

    async def _stream_started(self, stream: EventStream) -> Started:
        head = stream.head
        try:
            return Started(head, await stream.read_job(), stream)
        except Unreadable as error:
            said = next((each.data for each in stream.unread if each.data), "")
            text = f"{error}. Check `job_id` and `stream` in [submit], and `format` in [events]."
            text += f" It began: {self.target.redact.excerpt(said)}" * bool(said)
            return Started(head, problem=self.error(head.request, text, head.status, bool(said)))

    @contextmanager
    def _answered_in_time(self, request: Request) -> Iterator[None]:
        with self.explaining(request), trio.move_on_after(self.target.answer_timeout) as scope:
            yield
        if scope.cancelled_caught:
            limit = write_time(self.target.answer_timeout)
            raise self.error(request, f"no whole answer within {limit} (`answer_timeout`)")

    async def ask(self, request: Request) -> Response:
        """Sends a request in its turn, and again after a rate limit, which is no flaw.

        A rate limit is waited out for up to `job_timeout`, and a busy server for `answer_timeout`.
        """
        return (await self.ask_in_turn(request))[0]

    async def ask_in_turn(self, request: Request) -> tuple[Response, float]:
        """The answer, and when the question that got it was sent."""
        return await self._in_turn(request, self.fetch)

    async def _in_turn(
        self, request: Request, send: Callable[[Request], Awaitable[Response]]
    ) -> tuple[Response, float]:
        began, target = trio.current_time(), self.target
        while True:
            await self.wait_turn(request)
            sent_at = trio.current_time()
            response = await send(request)
            told, pause = self.heed(response) and response.status != 503, retry_after(response)
            # After any other error, a submit may have made a job.
            again = told or (response.status in BUSY and request.reads_only)
            patience = target.job_timeout if told else target.answer_timeout
            if not again or trio.current_time() + pause > began + patience:
                return response, sent_at
            await trio.sleep(pause)

    async def wait_turn(self, request: Request) -> None:
        """Waits for a turn. Raises TargetError if the pause is longer than a job may take."""
        if self.pace.held_for > self.target.job_timeout:
            wait, limit = write_time(round(self.pace.held_for)), write_time(self.target.job_timeout)
            problem = f"it asks for a pause of {wait}, longer than {limit} (`job_timeout`)"
            raise self.error(request, problem, 429)
        await self.pace.wait()

    def heed(self, response: Response) -> bool:
        """Whether the answer is a rate limit's. If so, all of the lab's questions slow down."""
        status = response.status
        # nginx's limit is a bare 503. To a submit alone, that is more likely the handler's own.
        shed = status == 503 and (response.request.reads_only or self.pace.was_limited)
        if limited := is_rate_limit(response) or shed:
            self.pace.limited(retry_after(response))
        return limited

    async def submit(self, operation: str) -> JobHandle:
        """Makes a job, under a key that has the operation's name. Its stream is left open."""
        tries: list[Started] = []

        async def send(request: Request) -> Response:
            tries[:] = [await self.start(request)]
            return tries[0].response

        await self._in_turn(self.api.submit(Submission(operation, {}), operation), send)
        job, stream, problem = tries[0].job, tries[0].stream, tries[0].problem
        if problem:
            raise problem
        assert job is not None
        if stream:
            self._streams.append((job, stream))
        return job

    def take_stream(self, job: JobHandle) -> EventStream | None:
        """The stream that `submit` left open for that job. Whoever takes it must close it."""
        found = [number for number, pair in enumerate(self._streams) if pair[0] is job]
        return self._streams.pop(found[0])[1] if found else None

    def never_ended(self, route: Route = "status") -> str:
        limit = write_time(self.target.job_timeout)
        states = self.api.describe_states(route)
        return f"a job had not ended after {limit} (`job_timeout`): {states}"

    def logged(self, operation: str) -> LoggedWork:
        """What the log file says of the operation by now. Without one, that is nothing."""
        return self.log.read(self.api.name_of(operation)) if self.log else LoggedWork()

    async def count_executions(self, operation: str, *, done_within: float = 0.0) -> int:
        """The operation's executions. A count may lag, so 0 is asked again for `done_within` s."""
        deadline = trio.current_time() + done_within
        while True:
            last = trio.current_time() >= deadline
            if self.log:
                found = self.logged(operation).started
                if last and self.log.problem:
                    raise TargetError(f"`file` in [executions] {self.log.problem}")
            else:
                response = await self.ask(self.api.executions(operation))
                found = self.read(None, response, self.api.read_count)
            if found or last:
                return found
            await trio.sleep(POLL_S)

    def read(
        self, route: Route | None, response: Response, reader: Callable[[Response], Read]
    ) -> Read:
        status = response.status
        try:
            if self.api.is_answer(route, status) if route else status == 200:
                return reader(response)
            problem = f"it answered {status}. {_ADVICE.get(status, '')}".strip()
            if self.target.app:
                problem = problem.replace("`base_url` and ", "")
            if status in (401, 403) and self.target.setup:
                problem += " Check too that the request sends what [[setup]] captures."
            if status == 404 and route != "submit" and len(self.target.replicas) > 1:
                problem += " Or else one replica does not know the jobs of another."
        except Unreadable as error:
            problem, status = f"{error}.", 404 if isinstance(error, NotFound) else status
        if response.body:
            problem += f" The answer was: {self.target.redact.excerpt(response.body)}"
        raise self.error(response.request, problem, status, ends_in_quote=bool(response.body))

    @contextmanager
    def explaining(self, request: Request) -> Iterator[None]:
        try:
            yield
        except ProtocolError:
            raise self.error(request, "the answer was cut short, or is not HTTP/1.1") from None
        except SetupFailed as error:
            answer, quote = error.response, self.target.redact.excerpt(error.response.body)
            problem = f"{error}" + f". The answer was: {quote}" * bool(quote)
            # Its status is not the request's: a 404 here says nothing of a job.
            raise self.error(answer.request, problem, None, bool(quote)) from None
        except (OSError, Unreadable) as error:
            raise self.error(request, str(error)) from None

    def error(
        self, request: Request, problem: str, status: int | None = None, ends_in_quote: bool = False
    ) -> TargetError:
        url = request.origin + request.target.partition("?")[0]
        text = self.target.redact.excerpt(f"{request.method} {url}: {problem}", 900)
        return TargetError(text, status, ends_in_quote=ends_in_quote)
