"""The client that the probes share: it sends submits, logs them, and words each exchange."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import trio

from chaoslab.devices.clock import AppClock
from chaoslab.features.check.replicas import HOME, name_replica, pinned, replica_of
from chaoslab.features.check.results import ProbeVerdict
from chaoslab.systems.target.network import DirectNetwork
from chaoslab.systems.target.session import BUSY, Session, Started, TargetError, is_rate_limit
from chaoslab.target_file.model import TABLES, Target
from chaoslab.target_file.selector import HEADER, Answer
from chaoslab_clients.api import JobHandle, Submission
from chaoslab_clients.http.client import HttpClient
from chaoslab_clients.http.messages import Request, Response, Unreadable
from chaoslab_clients.platform import Connector

MOST_JOBS = 50
IN_FLIGHT = (409, 423, 425)  # "this key's first submit has not finished"
_STUCK_AFTER = 3  # 429s in a row, after which the key itself is suspected
NOT_ABOUT_THE_KEY = (401, 403, *BUSY)


@dataclass(frozen=True)
class SubmitAnswer:
    """The answer to a submit. `job` is None if it was refused, or if it `lacks` something."""

    operation: str
    response: Response
    job: JobHandle | None
    took: float
    lacks: str = ""  # what an answer that accepts the submit should have, and has not
    problem: TargetError | None = None  # why it has no job
    refusals: int = 0  # by a rate limit, before this answer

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
        self.outages: list[Response] = []  # to a question, which `ask` waited out
        self._under_way = 0  # submits, each of which may be making a job
        self.replicas = range(len(target.replicas))
        self.quickest_submit = math.inf

    def network_for(self, request: Request) -> Connector:
        return DirectNetwork(self.target.on_replica(replica_of(request) or HOME))

    async def fetch(self, request: Request) -> Response:
        if request.method == "OPTIONS":  # a preflight, which has no login and no cookies
            response = await self._fetch_alone(request, HttpClient(self.network, AppClock()))
        elif len(self.replicas) > 1:
            response = await self._fetch_alone(request, self.new_client(self.network_for(request)))
        else:
            response = await super().fetch(request)
        if request.reads_only and response.status in BUSY and not is_rate_limit(response):
            self.outages.append(response)
        return response

    async def _fetch_alone(self, request: Request, http: HttpClient) -> Response:
        try:
            with self._answered_in_time(request):
                return await http.fetch(request)
        finally:
            http.renew_pool()

    async def start(self, request: Request, network: Connector | None = None) -> Started:
        """Sends a submit. Its stream stays open, since closing it might cancel the job."""
        started = await super().start(request, network or self.network_for(request))
        if started.job and started.stream:
            self._streams.append((started.job, started.stream))
        return started

    async def count_executions(self, operation: str, *, done_within: float = 0.0) -> int:
        """The operation's executions. Raises TargetError if each replica counts only its own."""
        count = await super().count_executions(operation, done_within=done_within)
        for replica in () if self.log else self.replicas[1:]:
            request = pinned(self.api.executions(operation), replica)
            other = self.read(None, await self.ask(request), self.api.read_count)
            # It may just have grown.
            if other != count and other != (count := await super().count_executions(operation)):
                raise self.error(request, f"one replica counts {count}, and another {other}")
        return count

    @contextmanager
    def connection_for(self, request: Request, within: float) -> Iterator[HttpClient]:
        """An HTTP client for one request alone. The block is left after `within` seconds."""
        http = self.new_client(self.network_for(request))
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

    async def send(self, operation: str, request: Request, *, patient: bool = True) -> SubmitAnswer:
        """Submits in turn. It waits out a rate limit: to the end if `patient`, or else briefly."""
        tries: list[Started] = []

        async def start(request: Request) -> Response:
            tries.append(await self.start(request))
            if not patient and len(tries) == _STUCK_AFTER and tries[-1].response.status == 429:
                self.heed(tries[-1].response)
                stuck.cancel()
            return tries[-1].response

        sent_at = trio.current_time()
        with self.within_job_limit(request), trio.CancelScope() as stuck:
            _, sent_at = await self._in_turn(request, start)
        answer = self.record(operation, tries[-1], trio.current_time() - sent_at)
        return replace(answer, refusals=len(tries) - 1)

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

    def record(self, operation: str, started: Started, took: float) -> SubmitAnswer:
        """Reads the answer to a submit, and logs the job that it gives."""
        response, job, problem = started.response, started.job, started.problem
        if problem and not self.api.is_answer("submit", response.status):
            return SubmitAnswer(operation, response, None, took, problem=problem)
        if problem:
            # Once the file has fitted one answer, a misfit is the server's doing.
            if self.first_seen and (lacks := self._lacking(response)):
                return SubmitAnswer(operation, response, None, took, lacks, problem)
            raise problem
        assert job is not None
        self.quickest_submit = min(self.quickest_submit, took or math.inf)
        known = self.operations[operation]
        if not known.jobs:
            known.replica = replica_of(response.request)
        known.jobs.setdefault(job.id, job)
        self.first_seen.setdefault(job.id, trio.current_time())
        return SubmitAnswer(operation, response, job, took)

    def operation_of(self, job: JobHandle) -> tuple[str, int]:
        """The operation that made a job, and how many jobs it had made before."""
        name = next(name for name, known in self.operations.items() if job.id in known.jobs)
        return name, list(self.operations[name].jobs).index(job.id)

    def _lacking(self, response: Response) -> str:
        job_id = self.target.submit.job_id
        needed = {job_id: "`job_id` in [submit]"} if job_id else {}
        needed |= dict.fromkeys(self.target.submit.capture.values(), "`capture` in [submit]")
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
        if answer.job is None:
            assert answer.problem
            raise answer.problem
        return answer.job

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

    def count_line(self, operation: str, count: object) -> str:
        if self.log:
            return f"the log in [executions] (starts of {self.api.name_of(operation)}) -> {count}"
        return f"{self.request_line(self.api.executions(operation))} -> {count}"

    def submit_line(self, answer: SubmitAnswer, note: str = "") -> str:
        if not (answer.job or answer.lacks):
            return self.line(answer.response, note)
        name = answer.job and self.target.redact.job_name(answer.job.id)
        gave = f"job {name}" if answer.job else f"without {answer.lacks}"
        gave = gave if self.target.submit.job_id or answer.lacks else "a stream"
        return f"{self.request_line(answer.response.request, note)} -> {answer.status}, {gave}"
