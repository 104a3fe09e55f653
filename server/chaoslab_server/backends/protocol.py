"""What the server and its worker process tell each other."""

from typing import Annotated, Literal

import msgspec

from chaoslab_server.saga import Place, Saga, StepFailure

PAGE_SIZE = 100
READY = b"ready\n"


class WorkerConfig(msgspec.Struct, frozen=True):
    """A worker's settings. They go on standard input, since anyone can read a command line."""

    backend: str
    options: dict[str, str]  # a value for each of the back end's own
    secret: str
    concurrency: int
    timeout: float  # of silence, after which a worker's steps go to another
    queue: str = ""  # the database's own
    server: str = ""  # its URL
    ledger: str | None = None
    flaws: tuple[str, ...] = ()
    # In seconds since 1970. An attempt that began before then was cut short by a restart.
    server_started: float = 0


class OutboxCursor(msgspec.Struct, frozen=True):
    """A position in the outbox. The job there tells the server whether it is one in its own."""

    after: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] = 0
    job: str | None = None


class OutboxPage(msgspec.Struct):
    """The next jobs in the outbox, and the position of the last."""

    sagas: list[Saga]
    next: int

    def cursor_after(self, asked: OutboxCursor) -> OutboxCursor:
        return OutboxCursor(self.next, self.sagas[-1].job) if self.sagas else asked


class JobQuery(msgspec.Struct):
    """Asks about one job."""

    job: str


class StoredJob(msgspec.Struct):
    """A job's saga, unless it has ended or is unknown, and its place, if one was stored."""

    saga: Saga | None = None
    place: Place | None = None


class PlaceUpdate(msgspec.Struct):
    """A job's place, for the server to keep."""

    job: str
    place: Place


class WorkerUpdate(msgspec.Struct, rename="camel"):
    """A worker's report of a job's progress or its end."""

    job_id: str
    status: Literal["processing", "completed", "failed"]
    progress: float = 0
    failure: StepFailure | None = None


class WorkerPayload(msgspec.Struct, tag="job.updated"):
    """The webhook that carries a report."""

    data: WorkerUpdate
