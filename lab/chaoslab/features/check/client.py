"""The client that the probes share: it sends submits, logs them, and words each exchange."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import trio

from chaoslab.config.times import write_time
from chaoslab.devices.clock import AppClock
from chaoslab.features.check.replicas import HOME, name_replica, pinned, replica_of
from chaoslab.features.check.results import ProbeVerdict
from chaoslab.systems.target.network import DirectNetwork
from chaoslab.systems.target.session import BUSY, Session, is_rate_limit
from chaoslab.target_file.model import TABLES, Target
from chaoslab.target_file.selector import HEADER, Answer
from chaoslab_clients.api import JobHandle, Submission
from chaoslab_clients.http.client import HttpClient
from chaoslab_clients.http.messages import Request, Response, Unreadable
from chaoslab_clients.platform import Connector

MOST_JOBS = 50
IN_FLIGHT = (409, 423, 425)  # "this key's first submit has not finished"
NOT_ABOUT_THE_KEY = (401, 403, *BUSY)


@dataclass(frozen=True)
class SubmitAnswer:
    """The answer to a submit. `job` is None if it was refused, or if it `lacks` something."""

    operation: str
    response: Response
    job: JobHandle | None
    took: float
    lacks: str = ""  # what an answer that accepts the submit should have, and has not

    @property
    def status(self) -> int:
        return self.response.status

    def gives(self, job: JobHandle | None) -> bool:
        return bool(self.job and job and self.job.id == job.id)


@dataclass(frozen=True)
class UnconfirmedSubmit:
    """A submit that may have made a job, and did not say so."""

    at: float
    line: str
    abandoned: bool = False  # by the lab; otherwise it got a 5xx, or no answer
    doubt: ProbeVerdict = "unknown"  # what it means where nothing counts the jobs


@dataclass
class SubmitLog:
    """What is known of the submits that carried one operation's name."""

    headers: dict[str, str] = field(default_factory=dict)  # sent besides the file's own
    jobs: dict[str, JobHandle] = field(default_factory=dict)
    unconfirmed: list[UnconfirmedSubmit] = field(default_factory=list)
    replica: int | None = None  # that gave its first job, or else that was asked last

    @property
    def errors(self) -> list[str]:
        return [each.line for each in self.unconfirmed if not each.abandoned]

    @property
    def doubts(self) -> list[str]:
        """The first few unconfirmed submits, as evidence."""
        return [each.line for each in self.unconfirmed[:3]]


class ProbeClient(Session):
    """The probes' session with the target.

    An operation's idempotency key has the operation's name, but for key-mismatch.
    """

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        # For what should come at once. A server may look at its database only now and then.
        self.patience = target.answer_timeout / 2
        self.operations: defaultdict[str, SubmitLog] = defaultdict(SubmitLog)
        self.first_seen: dict[str, float] = {}  # by job ID
        self.outages: list[Response] = []  # to a GET, which `ask` waited out
        self._under_way = 0  # submits, each of which may be making a job
        self.replicas = range(len(target.replicas))
        self._asked = Counter[tuple[str, bytes]]()  # how often each question has been put

    def network_for(self, request: Request) -> Connector:
        return DirectNetwork(self.target.on_replica(replica_of(request) or HOME))

    async def fetch(self, request: Request) -> Response:
        """Sends one request. Unless it is pinned, each repeat of it goes to the next replica."""
        if len(self.replicas) == 1:
            response = await super().fetch(request)
        else:
            if replica_of(request) is None:
                self._asked[question := (request.target, request.body)] += 1
                request = pinned(request, (HOME + self._asked[question]) % len(self.replicas))
            response = await self._fetch_alone(request)
        if request.method == "GET" and response.status in BUSY and not is_rate_limit(response):
            self.outages.append(response)
        return response

    async def _fetch_alone(self, request: Request) -> Response:
        with self.connection_for(request, self.target.answer_timeout) as http:
            return await http.fetch(request)
        limit = write_time(self.target.answer_timeout)
        raise self.error(request, f"no whole answer within {limit} (`answer_timeout`)")

    @contextmanager
    def connection_for(
        self, request: Request, within: float, network: Connector | None = None
    ) -> Iterator[HttpClient]:
        """An HTTP client for one request alone. The block is left after `within` seconds."""
        http = HttpClient(network or self.network_for(request), AppClock())
        try:
            with self.explaining(request), trio.move_on_after(within):
                yield http
        finally:
            http.renew_pool()

    def submission(self, operation: str, key: str = "", *, other: bool = False) -> Request:
        sent = (key or operation) if self.target.submit.has_key else None
        submission = Submission(operation, {}, self.operations[operation].headers)
        request = self.api.submit(submission, sent, other=other)
        return pinned(request, self._replica_for(self.operations[key or operation]))

    def _replica_for(self, known: SubmitLog) -> int:
        """Where a key's next submit goes: never where the key is known to be."""
        replica = HOME if known.replica is None else (known.replica + 1) % len(self.replicas)
        if not known.jobs:
            known.replica = replica
        return replica

    async def send(self, operation: str, request: Request) -> SubmitAnswer:
        with self.within_job_limit(request):
            response, sent_at = await self.ask_in_turn(request)
        return self.record(operation, response, trio.current_time() - sent_at)

    @contextmanager
    def within_job_limit(self, request: Request, jobs: int = 1) -> Iterator[None]:
        """Reserves jobs out of the most that a check may make, whatever the target does."""
        unconfirmed = sum(len(operation.unconfirmed) for operation in self.operations.values())
        if len(self.first_seen) + unconfirmed + self._under_way + jobs > MOST_JOBS:
            problem = f"not sent, since a check makes at most {MOST_JOBS} jobs"
            raise self.error(request, problem, 429)  # as for any limit: no job, and no retry
        self._under_way += jobs
        try:
            yield
        finally:
            self._under_way -= jobs

    def record(self, operation: str, response: Response, took: float) -> SubmitAnswer:
        """Reads the answer to a submit, and logs the job that it gives."""
        if not self.api.is_answer("submit", response.status):
            return SubmitAnswer(operation, response, None, took)
        # Once the file has fitted one answer, a misfit is the server's doing.
        if self.first_seen and (lacks := self._lacking(response)):
            return SubmitAnswer(operation, response, None, took, lacks)
        job = self.read("submit", response, self.api.read_job)
        known = self.operations[operation]
        if not known.jobs:
            known.replica = replica_of(response.request)
        known.jobs.setdefault(job.id, job)
        self.first_seen.setdefault(job.id, trio.current_time())
        return SubmitAnswer(operation, response, job, took)

    def _lacking(self, response: Response) -> str:
        job_id = self.target.submit.job_id
        needed = {job_id: "`job_id` in [submit]"} if job_id else {}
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

    def note_unconfirmed(self, operation: str, line: str, *, abandoned: bool = False) -> None:
        submit = UnconfirmedSubmit(trio.current_time(), line, abandoned)
        self.operations[operation].unconfirmed.append(submit)

    def require_job(self, answer: SubmitAnswer) -> JobHandle:
        return answer.job or self.read("submit", answer.response, self.api.read_job)

    def require_tried(self, answer: SubmitAnswer) -> None:
        """Raises TargetError for a refusal that says nothing about the key."""
        if answer.status in NOT_ABOUT_THE_KEY:
            self.require_job(answer)

    def request_line(self, request: Request, note: str = "") -> str:
        """A request as evidence. The query is left out: it may be signed, or hold the key."""
        path = self.target.redact.excerpt(request.target.partition("?")[0], 120)
        if len(self.replicas) > 1 and (replica := replica_of(request)) is not None:
            path += f" on {name_replica(replica)}"
        return f"{request.method} {path}" + (f" ({note})" if note else "")

    def line(self, response: Response, note: str = "") -> str:
        body = self.target.redact.excerpt(response.body, 160)
        return f"{self.request_line(response.request, note)} -> {response.status} {body}".strip()

    def header_line(self, response: Response, names: list[str], note: str = "") -> str:
        """An exchange as evidence, with those of the named headers that it has for a body."""
        shown = [f"{n.title()}: {response.headers[n]}" for n in names if n in response.headers]
        answer = self.target.redact.excerpt("; ".join([str(response.status), *shown]))
        return f"{self.request_line(response.request, note)} -> {answer}"

    def submit_line(self, answer: SubmitAnswer, note: str = "") -> str:
        if not (answer.job or answer.lacks):
            return self.line(answer.response, note)
        name = answer.job and self.target.redact.job_name(answer.job.id)
        gave = f"job {name}" if answer.job else f"without {answer.lacks}"
        return f"{self.request_line(answer.response.request, note)} -> {answer.status}, {gave}"
