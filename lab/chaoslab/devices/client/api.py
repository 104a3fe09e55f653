"""The job API as a user's client is told of it, and as the lab recognises it in the requests."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any

from chaoslab.errors import UsageError
from chaoslab.gateway import MAKES_FOR_HEADER, OPERATION_HEADER
from chaoslab.plan.spec import RunSpec
from chaoslab.target_file.api import TargetApi
from chaoslab.target_file.matcher import ParsedRequest, RouteMatcher
from chaoslab.target_file.model import TABLES, RequestTemplate, Target
from chaoslab.target_file.requests import build_request
from chaoslab.target_file.template import fill_data
from chaoslab_clients.api import JobApi, Submission
from chaoslab_clients.reference_api import ORIGIN

_REFERENCE_ROUTE = re.compile(r"/jobs(/[^/]+(?:/(events|poll|socket))?)?")


class ClientApi(ABC):
    """One device's view of the API. `reader` has its account, and reads the answers."""

    needs_name = False  # the lab can learn a job's truth only if its submit names the operation

    def __init__(self, reader: JobApi, origin: str, prefix: str = "") -> None:
        self.reader, self.origin = reader, origin
        # TLS is a cost that the link models, and not bytes that a client makes.
        self.address = f"http://{origin.partition('://')[2]}{prefix}"

    @abstractmethod
    def headers(self) -> dict[str, str]:
        """Those that say whose device this is."""

    @abstractmethod
    def body_of(self, submission: Submission) -> Any:
        """What the client is given to submit."""

    @abstractmethod
    def routes_of(self, request: ParsedRequest) -> list[str]:
        """The routes that a request could be for, by its method and path."""

    @abstractmethod
    def key(self, request: ParsedRequest, body: bytes) -> str | None:
        """A submit's idempotency key."""

    def name_of(self, operation: str) -> str:
        """The name that the client and the server know an operation by."""
        return operation

    def tags(self, operation: str) -> dict[str, str]:
        """The headers that tell the lab's own parts which operation a submit is for."""
        return {OPERATION_HEADER: operation}


def client_api(spec: RunSpec, device: int) -> ClientApi:
    reader = spec.api_of(device)
    return _OfTarget(reader) if isinstance(reader, TargetApi) else _OfReference(reader, ORIGIN)


class _OfReference(ClientApi):
    def headers(self) -> dict[str, str]:
        submit = self.reader.submit(Submission("", {}), None, wait=False)
        return _without_content_type(submit.headers)

    def body_of(self, submission: Submission) -> Any:
        return json.loads(self.reader.submit(submission, None, wait=False).body)

    def routes_of(self, request: ParsedRequest) -> list[str]:
        path = re.sub("/+", "/", request.path)  # as the server does
        if request.method == "POST":
            return ["submit"] * (path in ("/jobs", "/jobs/sync"))
        found = _REFERENCE_ROUTE.fullmatch(path)
        return [found[2] or ("status" if found[1] else "lookup")] if found else []

    def key(self, request: ParsedRequest, body: bytes) -> str | None:
        return request.headers.get("idempotency-key", "").strip('"') or None

    def tags(self, operation: str) -> dict[str, str]:
        return super().tags(operation) | {MAKES_FOR_HEADER: operation}


class _OfTarget(ClientApi):
    reader: TargetApi

    def __init__(self, reader: TargetApi) -> None:
        self._target = target = reader.target
        super().__init__(reader, target.origin, target.prefix)
        _require_distinct_submit(target)
        self._matcher = RouteMatcher(target)
        self.needs_name = bool(target.executions) or not target.submit.job_id

    def headers(self) -> dict[str, str]:
        account = self.reader.account
        # With no key and no operation, the headers that would hold one are left out.
        template = RequestTemplate(path="/", headers=self._target.submit.headers)
        request = account.signed(build_request(self._target, template, account.values, {}))
        return _without_content_type(request.credentials)

    def body_of(self, submission: Submission) -> Any:
        account, name = self.reader.account, self.name_of(submission.operation)
        values = {**dict.fromkeys(self._target.placeholders), **account.values, "operation": name}
        body = fill_data(self._target.submit.body, values | {"uuid": name})
        return json.loads(account.filled(json.dumps({} if body is None else body)))

    def routes_of(self, request: ParsedRequest) -> list[str]:
        if self._matcher.is_submit(request):
            return ["submit"]
        return [route for route, _ in self._matcher.follows(request)]

    def key(self, request: ParsedRequest, body: bytes) -> str | None:
        return self._matcher.key(request, body)

    def name_of(self, operation: str) -> str:
        return self.reader.name_of(operation)


def _without_content_type(headers: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() != "content-type"}


def _require_distinct_submit(target: Target) -> None:
    others: list[tuple[str, RequestTemplate]] = [("[[setup]]", step) for step in target.setup]
    others += [(f"[{TABLES[route]}]", each) for route, each in target.routes.items()]
    submit = target.submit
    for title, other in others:
        if (other.method, other.path) == (submit.method, submit.path):
            raise UsageError(
                f"{target.argument}: a `client` module cannot be judged on this API: {title} has "
                "the method and path of [submit], so the lab could not tell which requests make "
                "jobs. The built-in strategies can test the API itself."
            )
