"""Reads the answer to every submit that the lab has tagged, whether or not the device gets it."""

from collections.abc import Callable
from dataclasses import replace

from chaoslab.gateway import OPERATION_HEADER
from chaoslab.gateway.upstream import ResponseObserver
from chaoslab.runtime.recorder import Recorder
from chaoslab_clients.api import JobApi
from chaoslab_clients.http.content_encoding import decoded
from chaoslab_clients.http.events import RequestHead, ResponseHead
from chaoslab_clients.http.messages import Request, Response, Unreadable
from chaoslab_reports.history.events import SubmitAbandoned, SubmitAnswered


class SubmitObserver:
    """Records the answers to submits. It is an `Upstream`'s `observe`.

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

    def __call__(self, device: int, request: RequestHead, body: bytes) -> ResponseObserver | None:
        operation = request.headers.get(OPERATION_HEADER)
        if operation is None:
            return None
        return _AnswerCollector(self, operation, self._forwarded(operation, request, body))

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

    def abandoned(self) -> None:
        if not self._head.status:
            self._observer.abandoned(self._operation)
