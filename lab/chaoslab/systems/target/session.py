"""Asks a target directly, with a time limit, and puts whatever goes wrong into one safe message."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import trio

from chaoslab.config.times import write_time
from chaoslab.devices.clock import AppClock
from chaoslab.errors import UsageError
from chaoslab.systems.target.network import DirectNetwork
from chaoslab.target_file.api import TargetApi
from chaoslab.target_file.model import Target
from chaoslab_clients.api import JobHandle, Route, Submission
from chaoslab_clients.http import messages
from chaoslab_clients.http.client import HttpClient
from chaoslab_clients.http.events import ProtocolError
from chaoslab_clients.http.messages import Request, Response, Unreadable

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
    return secrets.token_hex(6)


def retry_after(response: Response) -> float:
    """The pause that the answer asks for, and a short one if it does not say."""
    return max(POLL_S, messages.retry_after(response) or 2 * POLL_S)


class RateLimiter:
    """Spaces the lab's own questions, so that they are a bounded load and leave the apps room."""

    def __init__(self) -> None:
        self.was_limited = False
        self._gap = 1 / MOST_REQUESTS_PER_S
        self._free_at = self._held_until = 0.0
        self._queue = trio.StrictFIFOLock()

    @property
    def held_for(self) -> float:
        """How much longer the target has asked to be left alone."""
        return max(0.0, self._held_until - trio.current_time())

    async def wait(self) -> None:
        """Waits for this question's turn."""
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


class Session:
    """The lab's own client of a target. Sessions that run together share a `pace`."""

    def __init__(
        self, target: Target, salt: str | None = None, pace: RateLimiter | None = None
    ) -> None:
        self.target = target
        self.pace = pace or RateLimiter()
        self.api = TargetApi(target, salt or new_salt())
        self.network = DirectNetwork(target)
        self._http = HttpClient(self.network, AppClock())

    def close(self) -> None:
        self._http.renew_pool()

    async def fetch(self, request: Request) -> Response:
        """Sends one request. Any status is an answer; raises TargetError if there is none."""
        # On a reused connection, a POST could be sent twice, and any would keep to one replica.
        if request.method != "GET" or len(self.target.replicas) > 1:
            self._http.renew_pool()
        with self.explaining(request), trio.move_on_after(self.target.answer_timeout):
            return await self._http.fetch(request)
        limit = write_time(self.target.answer_timeout)
        raise self.error(request, f"no whole answer within {limit} (`answer_timeout`)")

    async def ask(self, request: Request) -> Response:
        """Sends a request in its turn, and again after a rate limit, which is no flaw.

        A rate limit is waited out for up to `job_timeout`, and a busy server for `answer_timeout`.
        """
        return (await self.ask_in_turn(request))[0]

    async def ask_in_turn(self, request: Request) -> tuple[Response, float]:
        """The answer, and when the question that got it was sent."""
        began, target = trio.current_time(), self.target
        while True:
            await self.wait_turn(request)
            sent_at = trio.current_time()
            response = await self.fetch(request)
            told, pause = self.heed(response) and response.status != 503, retry_after(response)
            # After any other error, a submit may have made a job.
            again = told or (response.status in BUSY and request.method == "GET")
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
        shed = status == 503 and (response.request.method == "GET" or self.pace.was_limited)
        if limited := is_rate_limit(response) or shed:
            self.pace.limited(retry_after(response))
        return limited

    async def submit(self, operation: str) -> JobHandle:
        """Makes a job, under a key that has the operation's name."""
        response = await self.ask(self.api.submit(Submission(operation, {}), operation))
        return self.read("submit", response, self.api.read_job)

    def never_ended(self) -> str:
        limit = write_time(self.target.job_timeout)
        states = self.api.describe_states("status")
        return f"a job had not ended after {limit} (`job_timeout`): {states}"

    async def count_executions(self, operation: str, *, done_within: float = 0.0) -> int:
        """The operation's executions. A count may lag, so 0 is asked again for `done_within` s."""
        deadline = trio.current_time() + done_within
        while True:
            last = trio.current_time() >= deadline
            response = await self.ask(self.api.executions(operation))
            if (found := self.read(None, response, self.api.read_count)) or last:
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
        except Unreadable as error:
            problem = f"{error}."
        if response.body:
            problem += f" The answer was: {self.target.redact.excerpt(response.body)}"
        raise self.error(response.request, problem, status, ends_in_quote=bool(response.body))

    @contextmanager
    def explaining(self, request: Request) -> Iterator[None]:
        try:
            yield
        except ProtocolError:
            raise self.error(request, "the answer was cut short, or is not HTTP/1.1") from None
        except (OSError, Unreadable) as error:
            raise self.error(request, str(error)) from None

    def error(
        self, request: Request, problem: str, status: int | None = None, ends_in_quote: bool = False
    ) -> TargetError:
        url = request.origin + request.target.partition("?")[0]
        text = self.target.redact.excerpt(f"{request.method} {url}: {problem}", 900)
        return TargetError(text, status, ends_in_quote=ends_in_quote)
