"""A target file after it has been read and checked. Templates still have their placeholders."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from chaoslab.target_file.redactor import Redactor
from chaoslab.target_file.selector import Selector, as_text
from chaoslab.target_file.template import PLACEHOLDERS, slots
from chaoslab_clients.api import Route
from chaoslab_clients.platform import EndState

# The table of the file that describes each route that follows a job.
TABLES: dict[Route, str] = {
    "status": "status",
    "events": "events",
    "poll": "long_poll",
    "socket": "websocket",
}


@dataclass(frozen=True)
class Upload:
    """A file that a multipart form carries."""

    field: str
    name: str
    media_type: str
    content: bytes


@dataclass(frozen=True, kw_only=True)
class RequestTemplate:
    """What every route has."""

    path: str | None = None
    method: str = "GET"
    headers: dict[str, str] = field(default_factory=dict)  # with the key's own, if it goes there
    body: Any = None
    form: bool = False  # the body is a form's fields
    files: tuple[Upload, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SetupStep(RequestTemplate):
    """One of [[setup]]: a request that comes before all others, such as a login."""

    again_on: tuple[int, ...] = ()
    capture: dict[str, Selector] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class SubmitRoute(RequestTemplate):
    """[submit]: the request that makes a job, and where its answer has the job's ID."""

    path: str = field()
    job_id: Selector | None = None  # only a stream can do without
    method: str = "POST"
    other_body: Any = None  # a second valid body, of the same kind as the first
    capture: dict[str, Selector] = field(default_factory=dict)
    stream: bool = False  # its answer is the stream that [events] describes
    harmless_repeats: bool = False

    @property
    def has_key(self) -> bool:
        return "key" in slots([self.path, self.headers, self.body])


@dataclass(frozen=True, kw_only=True)
class JobRoute(RequestTemplate):
    """[status], [events], [long_poll] or [websocket]: a route that tells how a job is doing."""

    state: Selector
    succeeded: tuple[str, ...] = ()  # as `as_text` writes them
    failed: tuple[str, ...] = ()
    url: Selector | None = None  # in place of `path`: where the submit's answer has it
    append: str = ""  # added to the path of `url`
    query: str = ""  # added to `url`
    names_job: bool = True  # or else only a cursor says which job it is about
    cursor: Selector | None = None
    first_cursor: str | None = None
    names: tuple[str, ...] = ()  # of the SSE events that the app listens to; none is all
    format: str = "sse"
    ends_by_closing: bool = False
    items: Selector | None = None  # the list of events in a long poll's answer
    subprotocol: str | None = None
    send: Any = None
    prefix: str = ""  # of the WebSocket messages that are read
    replies: dict[str, Any] = field(default_factory=dict)  # by the message that they answer

    @property
    def can_open(self) -> bool:
        """Whether it is a route at all, and does not just describe a submit's stream."""
        return bool(self.path or self.url)

    @property
    def placeholders(self) -> set[str]:
        return set(slots([self.path, self.query, self.headers, self.body, self.send, self.replies]))

    @property
    def has_cursor_slot(self) -> bool:
        return "cursor" in self.placeholders

    def end_of(self, state: object) -> EndState | None:
        text = as_text(state)
        return "completed" if text in self.succeeded else "failed" if text in self.failed else None


@dataclass(frozen=True, kw_only=True)
class ExecutionsRoute(RequestTemplate):
    """[executions]: the route that counts how often an operation's work really ran."""

    count: Selector


@dataclass(frozen=True, eq=False)
class ExecutionsLog:
    """[executions] with a `file`: the text of the lines that say that work began, or ended."""

    file: Path  # that of an `app` is relative to its working folder
    started: str = "{operation}"
    succeeded: str | None = None
    failed: str | None = None


@dataclass(frozen=True)
class App:
    """An ASGI app, which the lab runs on the virtual clock."""

    entry: str  # module:name
    python: Path | None = None  # None is the lab's own
    folder: Path | None = None  # to import it from; None is that of the target's file


@dataclass(frozen=True, repr=False)
class Target:
    """A whole target file. It has no repr, since it holds secrets."""

    origin: str
    prefix: str  # the path of `base_url`
    origins: tuple[str, ...]  # all that may be reached, `origin` first
    replicas: tuple[str, ...]  # where requests for `origin` really go; it is the first
    submit: SubmitRoute
    routes: dict[Route, JobRoute]
    redact: Redactor
    variables: dict[str, str] = field(default_factory=dict)  # by "$NAME"
    headers: dict[str, str] = field(default_factory=dict)
    executions: ExecutionsRoute | ExecutionsLog | None = None
    setup: tuple[SetupStep, ...] = ()
    users: tuple[dict[str, str], ...] = ()
    placeholders: tuple[str, ...] = PLACEHOLDERS  # with those that the file itself defines
    job_timeout: float = 120.0
    answer_timeout: float = 10.0
    accept: tuple[str, ...] = ()
    source: str = ""  # the file's text
    argument: str = ""  # how to name it on a command line
    start: tuple[tuple[str, ...], ...] = ()  # the commands that run its server
    app: App | None = None  # then `replicas` are only names, and no socket is opened
    start_timeout: float = 60.0
    folder: Path = Path()  # of the file, in which those run

    @property
    def can_restart(self) -> bool:
        """Whether its server is the lab's to kill."""
        return bool(self.start or self.app)

    @property
    def hides_repeated_work(self) -> bool:
        """Whether work could run twice under one job ID, and do harm, without the lab seeing it."""
        return not (self.executions or self.submit.harmless_repeats)

    @property
    def logs_ends(self) -> bool:
        return isinstance(self.executions, ExecutionsLog) and bool(self.executions.succeeded)

    def on_replica(self, number: int) -> "Target":
        """The target with one replica alone. They count from 0, and round again."""
        return replace(self, replicas=(self.replicas[number % len(self.replicas)],))


@dataclass(frozen=True)
class Preflight:
    """How one job went on a target before a run, with no faults."""

    took: float
    state: EndState
    running_states: tuple[str, ...] = ()  # that the status route gave before the end
    notes: tuple[str, ...] = ()
    streams: tuple[str, ...] = ()  # the transports that followed it
    failures: int = 0  # jobs that were tried before this one, and failed
    cancels_unwatched: bool = False  # jobs that nobody asked about failed
    never_html: bool = False  # it completed, and no state was the 200 of an HTML page
