"""Talks to the target for the probes, and words each exchange safely."""

from collections.abc import Awaitable
from dataclasses import dataclass

import trio

from chaoslab.check.finding import Finding
from chaoslab.target.model import Target
from chaoslab.target.session import BUSY, Session, TargetError
from chaoslab_clients.api import Job, Submission
from chaoslab_clients.messages import Request, Response


@dataclass(frozen=True)
class Reply:
    """To a submit. `job` is None if it was refused."""

    response: Response
    job: Job | None
    took: float

    @property
    def status(self) -> int:
        return self.response.status


class Caller(Session):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        # For what should come at once. A server may look at its database only now and then.
        self.patience = target.answer_timeout / 2
        self.jobs: dict[str, set[str]] = {}  # the IDs that were given, by operation

    def submission(self, operation: str, key: str, *, other: bool = False) -> Request:
        sent = key if self.target.submit.has_key else None
        return self.api.submit(Submission(operation, {}), sent, other=other)

    async def send(self, operation: str, key: str, *, other: bool = False) -> Reply:
        began = trio.current_time()
        response = await self.ask(self.submission(operation, key, other=other))
        return self.reply(operation, response, trio.current_time() - began)

    def reply(self, operation: str, response: Response, took: float) -> Reply:
        if not self.api.is_answer("submit", response.status):
            return Reply(response, None, took)
        job = self.read("submit", response, self.api.read_job)
        self.jobs.setdefault(operation, set()).add(job.id)
        return Reply(response, job, took)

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

    def submit_line(self, reply: Reply, note: str) -> str:
        if reply.job is None:
            return self.line(reply.response, note)
        request = self.request_line(reply.response.request, note)
        return f"{request} -> {reply.status}, job {self.name(reply.job)}"


def sentence(error: TargetError) -> str:
    return str(error) if "The answer was" in str(error) else str(error).rstrip(".") + "."


async def attempt(probe: Awaitable[Finding]) -> Finding:
    try:
        return await probe
    except TargetError as error:
        return Finding("unknown", sentence(error))
