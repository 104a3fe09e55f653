"""An app, from launch until it is killed. The device calls it as an operating system would."""

import msgspec
import trio

from chaoslab_clients.api import JobApi, Submission
from chaoslab_clients.app.operation import AppOperation
from chaoslab_clients.http.client import HttpClient
from chaoslab_clients.pending import Pending
from chaoslab_clients.platform import Platform
from chaoslab_clients.strategy import Strategy


class App:
    """One launch of the app. It takes up the operations that an earlier one had saved."""

    def __init__(
        self, platform: Platform, api: JobApi, strategy: Strategy, nursery: trio.Nursery
    ) -> None:
        self._platform = platform
        self._api = api
        self._strategy = strategy
        self._nursery = nursery
        self._http = HttpClient(platform.network, browser=platform.browser)
        self._operations: dict[str, AppOperation] = {}
        for text in platform.storage.saved():
            nursery.start_soon(self._add(msgspec.json.decode(text, type=Pending)).carry_on)

    def tap(self, submission: Submission) -> None:
        """Starts an operation. A second tap on one that the app still knows reuses its key."""
        self._operations = {name: o for name, o in self._operations.items() if not o.finished}
        operation = self._operations.get(submission.operation) or self._add(
            Pending.new(submission, self._strategy, self._platform)
        )
        operation.save()  # before anything can come between the tap and its record
        self._nursery.start_soon(operation.tap)

    def send(self, operation: str, data: str) -> bool:
        """Takes the person's message, if the app has that operation open, and says whether."""
        known = self._operations.get(operation)
        if known is None or known.finished or known.outbox is None:
            return False
        known.outbox.add(data)
        return True

    def came_back(self) -> None:
        """The app is in the foreground again, or the device has a network again."""
        if not self._platform.browser:
            # They may have died meanwhile. A page has no way to do this.
            self._http.close_idle()
        for operation in self._operations.values():
            operation.came_back()

    def _add(self, pending: Pending) -> AppOperation:
        operation = AppOperation(self._platform, self._http, self._api, self._strategy, pending)
        self._operations[pending.submission.operation] = operation
        if operation.outbox:
            self._nursery.start_soon(operation.outbox.post_messages)
        return operation
