"""One try at a request or a stream: its time limit, its log entry, and how it can fail."""

from collections.abc import Iterator
from contextlib import contextmanager

import wsproto.utilities

from chaoslab_clients.api import AnyRoute, JobApi, Route
from chaoslab_clients.http.events import ProtocolError
from chaoslab_clients.http.messages import Response, Unreadable, retry_after
from chaoslab_clients.platform import Platform, Timeout

_WORTH_RETRYING = (408, 409, 425, 429)


class Failure(Exception):
    """`status` is None where there was no answer, or where the app cannot see it."""

    def __init__(self, reason: str, status: int | None = None, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.status = status
        self.retry_after = retry_after

    @property
    def timed_out(self) -> bool:
        return isinstance(self.__cause__, TimeoutError)

    @property
    def final(self) -> bool:
        """The server has refused, and would refuse again."""
        return self.status is not None and self.status < 500 and self.status not in _WORTH_RETRYING


def require_answer(api: JobApi, route: Route, response: Response) -> Response:
    if api.is_answer(route, response.status):
        return response
    raise Failure(str(response.status), response.status, retry_after(response))


@contextmanager
def attempt(
    platform: Platform, operation: str, route: AnyRoute, limit: float | None
) -> Iterator[Timeout]:
    """Whatever goes wrong on the network inside it comes out as a Failure."""
    entry = platform.log.begin(operation, route)
    result = "abandoned"
    try:
        with platform.clock.timeout(limit) as timeout:
            yield timeout
        result = "ok"
    except Failure as failure:
        result = str(failure)
        raise
    except (ProtocolError, wsproto.utilities.RemoteProtocolError) as error:
        result = "cut short"
        raise Failure(result) from error
    except Unreadable as error:
        result = "unreadable answer"
        raise Failure(result) from error
    except OSError as error:
        result = str(error)
        raise Failure(result) from error
    finally:
        entry.finish(result, ok=result in ("ok", "abandoned"))
