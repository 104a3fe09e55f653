"""One operation's requests: the time limit and log entry of each try, and the waits between."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import wsproto.utilities

from chaoslab_clients.api import AnyRoute, JobApi, Route
from chaoslab_clients.backoff import Backoff
from chaoslab_clients.http.client import HttpClient
from chaoslab_clients.http.events import ProtocolError
from chaoslab_clients.http.messages import (
    NotFound,
    Request,
    Response,
    SetupFailed,
    Unreadable,
    retry_after,
)
from chaoslab_clients.platform import Platform, TimeLimitError, Timeout
from chaoslab_clients.safeguards import Safeguards

UNREADABLE = "unreadable answer"

_WORTH_RETRYING = (408, 409, 425, 429)


class Failure(Exception):
    """A try that failed. `status` is None where there was no answer.

    With `hidden`, the app cannot see the status, and so never takes it for final.
    """

    def __init__(
        self, reason: str, status: int | None = None, wait: float = 0.0, *, hidden: bool = False
    ) -> None:
        super().__init__(reason)
        self.status = status
        self.retry_after = wait
        # The server has refused, and would refuse again.
        self.final = bool(status and status < 500 and status not in _WORTH_RETRYING and not hidden)

    @property
    def timed_out(self) -> bool:
        """Whether a time limit was up. When TCP or a ping gives up, an app sees only an error."""
        return isinstance(self.__cause__, TimeLimitError)

    @property
    def is_network_error(self) -> bool:
        """Whether the connection failed, as against an answer or a time limit."""
        return isinstance(self.__cause__, OSError | ProtocolError) and not self.timed_out


@dataclass(slots=True)
class Requester:
    """Makes the requests of one operation, and holds them all back after a `Retry-After`.

    A pause in one retry loop is not enough for that: coming back, a second tap and a relaunch each
    start another. So `not_before` is on the wall clock, which goes on while the app is suspended.
    """

    platform: Platform
    http: HttpClient
    api: JobApi
    safeguards: Safeguards
    operation: str
    not_before: float = 0.0
    save_not_before: Callable[[float], None] = lambda time: None

    @contextmanager
    def attempt(self, route: AnyRoute, limit: float | None) -> Iterator[Timeout]:
        """Times and logs one try. Whatever goes wrong on the network comes out as a Failure."""
        entry = self.platform.log.begin(self.operation, route)
        ending, problem, timed_out = "abandoned", None, False
        try:
            with self.platform.clock.timeout(limit) as timeout:
                yield timeout
            ending = "ok"
        except Failure as failure:
            problem = str(failure)
            raise
        except (ProtocolError, wsproto.utilities.RemoteProtocolError) as error:
            problem = "cut short"
            raise Failure(problem) from error
        except NotFound as error:
            problem = "404"
            raise Failure(problem, 404) from error
        except SetupFailed as error:
            status = error.response.status if error.response.status >= 400 else None
            problem = str(status or UNREADABLE)
            raise Failure(problem, status, retry_after(error.response)) from error
        except Unreadable as error:
            problem = UNREADABLE
            raise Failure(problem) from error
        except OSError as error:
            problem, timed_out = str(error), isinstance(error, TimeLimitError)
            if timed_out:
                self.note_timeout()
            raise Failure(problem) from error
        finally:
            result = ending if problem is None else problem
            entry.finish(result, ok=problem is None, timed_out=timed_out)

    def note_timeout(self) -> None:
        """Whatever silenced one connection has likely killed the rest, on any route."""
        if self.safeguards.renews_pool(self.platform.stack):
            self.http.renew_pool()

    async def fetch(self, route: Route, request: Request) -> Response:
        """Sends a request, inside an `attempt`, and gives its whole answer."""
        return self.require_answer(route, await self.http.fetch(request))

    def require_answer(self, route: Route, response: Response) -> Response:
        """Raises Failure if the API takes the response's status for one."""
        if self.api.is_answer(route, response.status):
            return response
        raise Failure(str(response.status), response.status, retry_after(response))

    def new_backoff(self) -> Backoff:
        return Backoff(self.safeguards.backoff, self.platform.random)

    def note_retry_after(self, failure: Failure) -> None:
        if failure.retry_after and self.safeguards.backoff.retry_after:
            until = self.platform.clock.wall_time() + failure.retry_after
            self.not_before = max(self.not_before, until)
            self.save_not_before(self.not_before)

    async def obey_retry_after(self) -> None:
        """Waits until the operation may send again."""
        clock = self.platform.clock
        while (left := self.not_before - clock.wall_time()) > 0:
            await clock.sleep(self.new_backoff().next_delay(left))

    async def pause(self, backoff: Backoff, failure: Failure) -> None:
        """Waits after a failure: for the backoff, and for whatever the server has asked."""
        self.note_retry_after(failure)
        await self.platform.clock.sleep(backoff.next_delay(failure.retry_after))
        await self.obey_retry_after()
