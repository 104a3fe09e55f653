"""Talks to the target for the probes, keeps a record of the submits, and words each exchange."""

from collections import defaultdict
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import trio

from chaoslab.features.check.findings import Finding, Verdict
from chaoslab.systems.target.session import BUSY, Session, TargetError
from chaoslab.target.model import TABLES, Target
from chaoslab.target.selector import HEADER, Answer
from chaoslab_clients.api import Job, Submission
from chaoslab_clients.http.messages import Request, Response, Unreadable

MOST_JOBS = 50
IN_FLIGHT = (409, 423, 425)


@dataclass(frozen=True)
class Reply:
    """The answer to a submit. `job` is None if it was refused, or if it `lacks` something."""

    operation: str
    response: Response
    job: Job | None
    took: float
    lacks: str = ""  # what an answer that accepts the submit should have, and has not

    @property
    def status(self) -> int:
        return self.response.status


@dataclass(frozen=True)
class Unseen:
    """A submit that may have made a job, and did not say so."""

    at: float
    line: str
    abandoned: bool = False  # by the lab; otherwise it got a 5xx, or no answer
    doubt: Verdict = "unknown"  # what it means where nothing counts the jobs


@dataclass
class Operation:
    """What is known of the submits that carried one operation's name."""

    headers: dict[str, str] = field(default_factory=dict)  # sent besides the file's own
    jobs: dict[str, Job] = field(default_factory=dict)
    unseen: list[Unseen] = field(default_factory=list)

    @property
    def errors(self) -> list[str]:
        return [each.line for each in self.unseen if not each.abandoned]


class NoRoom(TargetError):
    """A submit was not sent."""


class Caller(Session):
    """The probes' session. An operation's key has the operation's name, but for key-mismatch."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        # For what should come at once. A server may look at its database only now and then.
        self.patience = target.answer_timeout / 2
        self.operations: defaultdict[str, Operation] = defaultdict(Operation)
        self.first_seen: dict[str, float] = {}  # by job ID
        self.outages: list[Response] = []  # to a GET, which `ask` waited out
        self._under_way = 0  # submits, each of which may be making a job

    async def fetch(self, request: Request) -> Response:
        response = await super().fetch(request)
        throttled = response.status == 429 or "retry-after" in response.headers
        if request.method == "GET" and response.status in BUSY and not throttled:
            self.outages.append(response)
        return response

    async def question(self, job: Job) -> tuple[Response, float]:
        """The job's status, and when the question was sent."""
        return await self.ask_in_turn(self.api.status(job))

    def submission(self, operation: str, key: str = "", *, other: bool = False) -> Request:
        sent = (key or operation) if self.target.submit.has_key else None
        submission = Submission(operation, {}, self.operations[operation].headers)
        return self.api.submit(submission, sent, other=other)

    async def send(self, operation: str, request: Request) -> Reply:
        with self.room_for(request):
            response, sent_at = await self.ask_in_turn(request)
        return self.reply(operation, response, trio.current_time() - sent_at)

    @contextmanager
    def room_for(self, request: Request, jobs: int = 1) -> Iterator[None]:
        """Keeps the promise of how many jobs a check makes, whatever the target does."""
        unseen = sum(len(operation.unseen) for operation in self.operations.values())
        if len(self.first_seen) + unseen + self._under_way + jobs > MOST_JOBS:
            problem = f"not sent, since a check makes at most {MOST_JOBS} jobs"
            raise NoRoom(str(self.error(request, problem)))
        self._under_way += jobs
        try:
            yield
        finally:
            self._under_way -= jobs

    def reply(self, operation: str, response: Response, took: float) -> Reply:
        if not self.api.is_answer("submit", response.status):
            return Reply(operation, response, None, took)
        # Once the file has fitted one answer, a misfit is the server's doing.
        if self.first_seen and (lacks := self._lacking(response)):
            return Reply(operation, response, None, took, lacks)
        job = self.read("submit", response, self.api.read_job)
        self.operations[operation].jobs.setdefault(job.id, job)
        self.first_seen.setdefault(job.id, trio.current_time())
        return Reply(operation, response, job, took)

    def _lacking(self, response: Response) -> str:
        needed = {self.target.submit.job_id: "`job_id` in [submit]"}
        needed |= {f.url: f"`url` in [{TABLES[r]}]" for r, f in self.target.routes.items() if f.url}
        missing = []
        for selector, place in needed.items():
            try:
                found = selector.select(Answer.of(response))
            except Unreadable:
                found = None
            if found in (None, ""):
                header = f"the {selector.text.removeprefix(HEADER).title()} header"
                what = f"`{selector.text}`" if selector.reads_body else header
                missing.append(f"{what} ({place})")
        return " and ".join(missing)

    def note_unseen(self, operation: str, line: str, *, abandoned: bool = False) -> None:
        self.operations[operation].unseen.append(Unseen(trio.current_time(), line, abandoned))

    def require_job(self, reply: Reply) -> Job:
        return reply.job or self.read("submit", reply.response, self.api.read_job)

    def require_tried(self, reply: Reply) -> None:
        """These say nothing about the key."""
        if reply.status in (401, 403, *BUSY):
            self.require_job(reply)

    def name(self, job: Job) -> str:
        return self.target.redact.job_name(job.id)

    def request_line(self, request: Request, note: str = "") -> str:
        """Without the query, which may be signed, or hold the key."""
        path = self.target.redact.excerpt(request.target.partition("?")[0], 120)
        return f"{request.method} {path}" + (f" ({note})" if note else "")

    def line(self, response: Response, note: str = "") -> str:
        body = self.target.redact.excerpt(response.body, 160)
        return f"{self.request_line(response.request, note)} -> {response.status} {body}".strip()

    def header_line(self, response: Response, names: list[str], note: str = "") -> str:
        """With those of the named headers that the answer has, in place of its body."""
        shown = [f"{n.title()}: {response.headers[n]}" for n in names if n in response.headers]
        answer = self.target.redact.excerpt("; ".join([str(response.status), *shown]))
        return f"{self.request_line(response.request, note)} -> {answer}"

    def submit_line(self, reply: Reply, note: str = "") -> str:
        if not (reply.job or reply.lacks):
            return self.line(reply.response, note)
        gave = f"job {self.name(reply.job)}" if reply.job else f"without {reply.lacks}"
        return f"{self.request_line(reply.response.request, note)} -> {reply.status}, {gave}"


def sentence(error: TargetError) -> str:
    return str(error) if "The answer was" in str(error) else str(error).rstrip(".") + "."


async def attempt(probe: Awaitable[Finding]) -> Finding:
    try:
        return await probe
    except TargetError as error:
        return Finding("unknown", sentence(error))
