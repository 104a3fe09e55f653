"""What an app needs to know of a job API: how to ask, and what the answers mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

import msgspec

from chaoslab_clients.http.client import Account
from chaoslab_clients.http.messages import Request, Response, is_event_stream
from chaoslab_clients.http.sse import EventParser, ServerEvent, SseParser
from chaoslab_clients.platform import EndState

Route = Literal["submit", "status", "events", "poll", "socket"]
AnyRoute = Route | Literal["lookup", "messages"]


@dataclass(frozen=True, slots=True)
class Submission:
    """What a tap asks for."""

    operation: str
    body: dict[str, Any]
    headers: dict[str, str] = field(default_factory=dict)
    upload_bytes: int = 0  # a file that goes with it, which a saved submission only points to
    two_way: bool = False  # the person writes to the job, and every event of the job matters


@dataclass(frozen=True, slots=True)
class JobHandle:
    """What an app holds in order to follow a job."""

    id: str
    links: dict[str, str] = field(default_factory=dict)  # by route, where the API names them
    token: str | None = None  # opens a stream where a page can send no credential
    values: dict[str, str] = field(default_factory=dict)  # what else its routes name it by
    cursor: str | None = None  # the first that it had, where a stream opens only by one


class JobUpdate(msgspec.Struct, frozen=True):
    """News of a job. `cursor` is where to resume after it."""

    end: EndState | None
    cursor: str | None = None
    progress: float | None = None


@dataclass(frozen=True, slots=True)
class Subscription:
    """How to open a WebSocket."""

    request: Request
    subprotocol: str | None = None
    first_message: str | None = None
    reply: Callable[[str], str | None] = lambda message: None  # to a ping or a handshake


class JobApi(Protocol):
    """Makes the requests of one job API, and reads its answers.

    A cursor of "" is the start, and None is an app that does not resume. The `read_` methods raise
    Unreadable. Those for streams give None for a heartbeat. The defaults suit an API like the
    lab's own.
    """

    account: Account | None = None
    takes_keys: bool = True
    submit_streams: bool = False  # the answer to a submit is the job's stream

    def can_open(self, route: Route, cursor: str | None = None) -> bool:
        """Whether an app with that cursor can come to a job by that route."""
        return True

    def is_stream(self, head: Response) -> bool:
        return is_event_stream(head)

    def parser(self, head: Response) -> EventParser:
        return SseParser()

    def find_job(self, head: Response, event: ServerEvent | None) -> JobHandle | None:
        """The job of a submit that streams, if its head or that event names it."""
        return None

    def closes_at_end(self, head: Response, *, framed: bool = False) -> bool:
        """Whether this stream's proper end says that the job is over. HTTP/2 is always `framed`."""
        return False

    def submit(self, submission: Submission, key: str | None, *, wait: bool) -> Request: ...

    def status(self, job: JobHandle) -> Request: ...

    def events(self, job: JobHandle, cursor: str | None, *, header_allowed: bool) -> Request: ...

    def long_poll(self, job: JobHandle, cursor: str | None) -> Request: ...

    def socket(self, job: JobHandle, cursor: str | None) -> Subscription: ...

    def is_answer(self, route: Route, status: int) -> bool:
        """Whether a response with this status is to be read, or is a failure."""

    def read_job(self, response: Response) -> JobHandle: ...

    def read_status(self, response: Response) -> JobUpdate: ...

    def read_event(self, event: ServerEvent) -> JobUpdate | None: ...

    def read_long_poll(self, response: Response) -> list[JobUpdate]: ...

    def read_message(self, text: str) -> JobUpdate | None: ...


@runtime_checkable
class LookupApi(Protocol):
    """An API that finds a job by the app's own reference for it."""

    def lookup(self, submission: Submission) -> Request: ...

    def read_lookup(self, response: Response) -> JobHandle | None: ...


@runtime_checkable
class MessageApi(Protocol):
    """An API that takes numbered messages for a job. `sender` is the resume token."""

    def channel(self, job: JobHandle, sender: str | None, cursor: str | None) -> Subscription: ...

    def channel_message(self, number: int, data: str) -> str: ...

    def post_messages(
        self, job: JobHandle, sender: str, first: int, data: Sequence[str]
    ) -> Request: ...

    def read_received(self, text: str | bytes) -> int | None:
        """How many of the sender's messages the server has, if the text says so."""
