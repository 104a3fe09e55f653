"""Reads the answer to every submit that the lab has tagged, whether or not the device gets it."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import unquote

from chaoslab.gateway import OPERATION_HEADER
from chaoslab.gateway.upstream import ResponseObserver
from chaoslab.runtime.recorder import Recorder
from chaoslab_clients.api import JobApi
from chaoslab_clients.http.content_encoding import decoded
from chaoslab_clients.http.events import RequestHead, ResponseHead
from chaoslab_clients.http.messages import Request, Response, Unreadable
from chaoslab_reports.history.events import SubmitAbandoned, SubmitAnswered

_BETWEEN_WORDS = re.compile("[/?&=]")


class SubmitObserver:
    """Records the answers to submits. It is an `Upstream`'s `observe`, and has its `operation_of`.

    With `hides_aborts`, it waits for an answer that the device has left, to learn its job.
    """

    def __init__(
        self,
        api: JobApi,
        origin_of: Callable[[RequestHead], str],
        recorder: Recorder,
        *,
        hides_aborts: bool,
    ) -> None:
        self.hides_aborts = hides_aborts
        self._api = api
        self._origin_of = origin_of
        self._recorder = recorder
        self._devices: dict[str, int] = {}  # by operation
        self._operations = defaultdict[int, dict[str, str]](dict)  # by device, then by job

    def __call__(self, device: int, request: RequestHead, body: bytes) -> ResponseObserver | None:
        operation = request.headers.get(OPERATION_HEADER)
        if operation is None:
            return None
        self._devices[operation] = device
        return self._collector(operation, self._forwarded(operation, request, body))

    def _collector(self, operation: str, request: Request) -> ResponseObserver:
        return _AnswerCollector(self, operation, request)

    def operation_of(self, device: int, request: RequestHead) -> str | None:
        """The operation that a submit is tagged with, or the one whose job a URL names."""
        if operation := request.headers.get(OPERATION_HEADER):
            return operation
        known = self._operations[device]
        words = _BETWEEN_WORDS.split(request.target)
        if "%" in request.target:
            words = list(map(unquote, words))
        named = {known[word] for word in known.keys() & words}
        return named.pop() if len(named) == 1 else None

    def _forwarded(self, operation: str, request: RequestHead, body: bytes) -> Request:
        """Notes a submit going to the server, and gives what reading its answer needs of it."""
        return Request(request.method, self._origin_of(request), request.target)

    def abandoned(self, operation: str) -> None:
        self._recorder.add(SubmitAbandoned(self._recorder.now(), operation, self.hides_aborts))

    def answered(self, operation: str, response: Response) -> None:
        event = SubmitAnswered(self._recorder.now(), operation, response.status)
        if self._api.is_answer("submit", response.status):
            try:
                event = self._accepted(event, decoded(response))
            except Unreadable as problem:
                event = SubmitAnswered(event.at, operation, event.status, problem=str(problem))
        self._record(event)

    def _record(self, event: SubmitAnswered) -> None:
        if event.job:
            self._operations[self._devices[event.operation]][event.job] = event.operation
        self._recorder.add(event)

    def _accepted(self, event: SubmitAnswered, response: Response) -> SubmitAnswered:
        job = self._api.read_job(response)
        return SubmitAnswered(event.at, event.operation, event.status, job.id)


class _AnswerCollector:
    """Collects the answer to one submit."""

    def __init__(self, observer: SubmitObserver, operation: str, request: Request) -> None:
        self.outlives_device = observer.hides_aborts
        self._observer = observer
        self._operation = operation
        self._head = Response(request, 0, {})
        self._body = bytearray()

    def began(self, head: ResponseHead) -> None:
        self._head = Response(self._head.request, head.status, head.headers)
        # The server has answered, so reading the rest hides nothing from it.
        self.outlives_device = True

    def continued(self, data: bytes) -> None:
        self._body += data

    def ended(self) -> None:
        self._observer.answered(self._operation, replace(self._head, body=bytes(self._body)))

    def broke(self) -> None:
        """Does nothing: a submit with no recorded answer is an unexplained one."""

    def abandoned(self) -> None:
        if not self._head.status:
            self._observer.abandoned(self._operation)
