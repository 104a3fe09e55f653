"""Reads the answer to every submit that the lab has tagged, whether or not the device gets it."""

from collections.abc import Callable
from dataclasses import replace

import h11

from chaoslab.gateway import OPERATION_HEADER
from chaoslab.recorder import Recorder
from chaoslab_clients.api import Job, JobApi
from chaoslab_clients.connection import head_of
from chaoslab_clients.messages import Request, Response, Unreadable
from chaoslab_reports.history import SubmitAnswered

# These say that nothing was done. After any other error, a job may have been made.
NOTHING_DONE = (307, 308, *range(400, 500), 503)


class SubmitWitness:
    def __init__(
        self,
        api: JobApi,
        origin_of: Callable[[h11.Request], str],
        recorder: Recorder,
        on_job: Callable[[str, Job], None] = lambda operation, job: None,
    ) -> None:
        self.unexplained = 0  # submits that reached the server, and may have made an unseen job
        self._api = api
        self._origin_of = origin_of
        self._recorder = recorder
        self._on_job = on_job

    def __call__(self, device: int, request: h11.Request, body: bytes) -> "_SubmitWatch | None":
        operation = dict(request.headers).get(OPERATION_HEADER.encode())
        if operation is None:
            return None
        self.unexplained += 1
        sent = Request(request.method.decode(), self._origin_of(request), request.target.decode())
        return _SubmitWatch(self, operation.decode(), sent)

    def answered(self, operation: str, response: Response) -> None:
        job = None
        if self._api.is_answer("submit", response.status):
            try:
                job = self._api.read_job(response)
            except Unreadable:
                job = None
        self.unexplained -= job is not None or response.status in NOTHING_DONE
        at = self._recorder.now()
        self._recorder.add(SubmitAnswered(at, operation, response.status, job.id if job else None))
        if job:
            self._on_job(operation, job)


class _SubmitWatch:
    outlives_device = True

    def __init__(self, witness: SubmitWitness, operation: str, request: Request) -> None:
        self._witness = witness
        self._operation = operation
        self._head = Response(request, 0, {})
        self._body = bytearray()

    def began(self, head: h11.Response) -> None:
        self._head = head_of(self._head.request, head)

    def continued(self, data: bytes) -> None:
        self._body += data

    def ended(self) -> None:
        self._witness.answered(self._operation, replace(self._head, body=bytes(self._body)))
