"""The person's messages to a job, on their way: over the WebSocket, or else by POST.

With `resume`, a message is kept until the server has acknowledged it, and is sent again under the
same token and number. Without, a socket is written to and forgotten, and a POST is retried blind.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate, takewhile

import trio

from chaoslab_clients.api import Job, JobApi, MessageApi, Subscription
from chaoslab_clients.app.pending import Pending, new_sender
from chaoslab_clients.attempt import Failure, attempt, require_answer
from chaoslab_clients.backoff import Backoff, Embargo
from chaoslab_clients.http.client import HttpClient
from chaoslab_clients.platform import Platform, Timeout
from chaoslab_clients.strategy import Strategy, Transport

BATCH_BYTES = 60_000  # under the server's limit for a body
_ENVELOPE_BYTES = 40  # around one message in a batch


class Outbox:
    def __init__(
        self,
        platform: Platform,
        http: HttpClient,
        api: JobApi,
        strategy: Strategy,
        pending: Pending,
        save: Callable[[], None],
        embargo: Embargo,
    ) -> None:
        assert isinstance(api, MessageApi), "a two-way run on a target is refused earlier"
        assert pending.conversation is not None
        self.conversation = pending.conversation
        self._platform = platform
        self._http = http
        self._api = api
        self._strategy = strategy
        self._pending = pending
        self._save = save
        self._embargo = embargo
        self._transport = strategy.transport
        self._changed = trio.lowlevel.ParkingLot()
        self._write: Callable[[str], None] | None = None
        self._written: int | None = None  # the last number on this socket; None until it is open
        self._has_connected = False
        self._receipt_due: Timeout | None = None

    def add(self, data: str) -> None:
        self.conversation.waiting.append(data)
        self._flush()
        self._save()
        self.wake()

    def note_cursor(self, cursor: str) -> None:
        self.conversation.cursor = cursor
        self._save()

    def go_by(self, transport: Transport) -> None:
        self._transport = transport
        self.wake()

    def wake(self) -> None:
        self._changed.unpark_all()

    def channel(self, job: Job, cursor: str | None) -> Subscription:
        if self._strategy.resume:
            return self._api.channel(job, self.conversation.sender, cursor)
        # Only a reconnect has anything to resume, so the first socket starts at the beginning.
        return self._api.channel(job, None, None if self._has_connected else "")

    @contextmanager
    def writing_to(self, write: Callable[[str], None]) -> Iterator[None]:
        """Raises TimeoutError when a receipt is as late as a POST's answer would be."""
        self._write, self._written = write, None
        try:
            with self._platform.clock.timeout(None) as self._receipt_due:
                yield
        finally:
            if self._write is write:
                self._write = self._written = self._receipt_due = None

    def take_receipt(self, text: str) -> bool:
        """Whether the socket's message was a receipt. The first one opens the way."""
        if (received := self._api.read_received(text)) is None:
            return False
        if self._strategy.resume:
            self._acknowledge(received)
        if self._written is None:
            self._written, self._has_connected = received, True
            self._flush()
            self._save()
        self._await_receipt()
        return True

    async def post_messages(self) -> None:
        """One POST at a time keeps the order. It also takes what a socket leaves at the end."""
        pending, backoff = self._pending, Backoff(self._strategy.backoff, self._platform.random)
        while not pending.done_with:
            await self._embargo.wait()
            by_post = pending.finished or self._transport != "websocket"
            if not (by_post and pending.job and self.conversation.waiting):
                await self._changed.park()
                continue
            try:
                await self._post(pending.job)
                backoff.reset()
            except Failure as failure:
                if failure.final:
                    return
                if failure.timed_out and not self._platform.browser:
                    self._http.close_idle()
                await self._embargo.pause(backoff, failure.retry_after)

    async def _post(self, job: Job) -> None:
        conversation, platform = self.conversation, self._platform
        sizes = accumulate(len(data) + _ENVELOPE_BYTES for data in conversation.waiting)
        batch = conversation.waiting[: len(list(takewhile(lambda s: s <= BATCH_BYTES, sizes)))]
        before = conversation.received
        if self._strategy.resume:
            request = self._api.post_messages(job, conversation.sender, before + 1, batch)
        else:
            request = self._api.post_messages(job, new_sender(platform.random), 1, batch)
        operation = self._pending.submission.operation
        with attempt(platform, operation, "messages", self._strategy.short_timeout):
            require_answer(self._api, "submit", await self._http.fetch(request))
        self._acknowledge(before + len(batch))

    def _flush(self) -> None:
        if self._write is None or self._written is None:
            return
        conversation = self.conversation
        in_flight = self._written - conversation.received if self._strategy.resume else 0
        for data in conversation.waiting[in_flight:]:
            self._written += 1
            self._write(self._api.channel_message(self._written, data))
        if not self._strategy.resume:
            conversation.waiting.clear()
        elif not in_flight:
            self._await_receipt()

    def _await_receipt(self) -> None:
        if self._receipt_due and self._strategy.watchdog is not None:
            limit = self._strategy.short_timeout if self.conversation.waiting else None
            self._receipt_due.restart(limit)

    def _acknowledge(self, received: int) -> None:
        conversation = self.conversation
        if received > conversation.received:
            del conversation.waiting[: received - conversation.received]
            conversation.received = received
            self._save()
