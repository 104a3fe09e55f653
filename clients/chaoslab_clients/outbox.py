"""The person's messages to a job, on their way: over the WebSocket, or else by POST.

With `resume`, a message is kept until the server has acknowledged it, and is sent again under the
same token and number. Without, a socket is written to and forgotten, and a POST is retried blind.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate, takewhile

import trio

from chaoslab_clients.api import JobHandle, MessageApi, Subscription
from chaoslab_clients.http.messages import Unreadable
from chaoslab_clients.pending import Pending, new_sender
from chaoslab_clients.platform import Timeout
from chaoslab_clients.requester import Failure, Requester

BATCH_BYTES = 60_000  # under the server's limit for a body
_ENVELOPE_BYTES = 40  # around one message in a batch


class Outbox:
    """Holds one operation's messages, in order, until the server has them."""

    def __init__(
        self, requester: Requester, pending: Pending, save: Callable[[], None], *, over_socket: bool
    ) -> None:
        assert isinstance(requester.api, MessageApi), "a two-way run on a target is refused earlier"
        assert pending.conversation is not None
        self.conversation = pending.conversation
        self._requester, self._api = requester, requester.api
        self._platform, self._safeguards = requester.platform, requester.safeguards
        self._pending = pending
        self._save = save
        self._over_socket = over_socket
        self._changed = trio.lowlevel.ParkingLot()
        self._write: Callable[[str], None] | None = None
        self._written: int | None = None  # the last number on this socket; None until it is open
        self._has_connected = False
        self._receipt_due: Timeout | None = None

    def add(self, data: str) -> None:
        self.conversation.waiting.append(data)
        self._flush()
        self._save()
        if self._by_post or self._written is None:  # or else the open socket has taken it
            self.wake()

    def note_cursor(self, cursor: str) -> None:
        self.conversation.cursor = cursor
        self._save()

    def choose_way(self, *, over_socket: bool) -> None:
        self._over_socket = over_socket
        self.wake()

    def wake(self) -> None:
        self._changed.unpark_all()

    def channel(self, job: JobHandle, cursor: str | None) -> Subscription:
        if self._safeguards.resume:
            return self._api.channel(job, self.conversation.sender, cursor)
        # Only a reconnect has anything to resume, so the first socket starts at the beginning.
        return self._api.channel(job, None, None if self._has_connected else "")

    @contextmanager
    def writing_to(self, write: Callable[[str], None]) -> Iterator[None]:
        """Sends by this socket. Raises TimeoutError if a receipt is as late as a POST may be."""
        self._write, self._written = write, None
        try:
            with self._platform.clock.timeout(None) as self._receipt_due:
                yield
        finally:
            if self._write is write:
                self._write = self._written = self._receipt_due = None

    def take_receipt(self, text: str) -> bool:
        """Takes the socket's message if it is a receipt, and says so. The first opens the way."""
        if (received := self._api.read_received(text)) is None:
            return False
        if self._safeguards.resume:
            self._acknowledge(received)
        if self._written is None:
            self._written, self._has_connected = received, True
            self._flush()
            self._save()
        self._await_receipt()
        return True

    async def post_messages(self) -> None:
        """POSTs what no socket takes, or one leaves at the end. One at a time keeps the order."""
        pending, backoff = self._pending, self._requester.new_backoff()
        while not pending.done_with:
            await self._requester.obey_retry_after()
            if not (self._by_post and pending.job and self.conversation.waiting):
                await self._changed.park()
                continue
            try:
                await self._post(pending.job)
                backoff.reset()
            except Failure as failure:
                if failure.final:
                    return
                await self._requester.pause(backoff, failure)

    @property
    def _by_post(self) -> bool:
        return self._pending.finished or not self._over_socket

    async def _post(self, job: JobHandle) -> None:
        conversation, platform = self.conversation, self._platform
        sizes = accumulate(len(data) + _ENVELOPE_BYTES for data in conversation.waiting)
        batch = conversation.waiting[: len(list(takewhile(lambda s: s <= BATCH_BYTES, sizes)))]
        before = conversation.received
        if self._safeguards.resume:
            request = self._api.post_messages(job, conversation.sender, before + 1, batch)
        else:
            request = self._api.post_messages(job, new_sender(platform.random), 1, batch)
        with self._requester.attempt("messages", self._safeguards.short_timeout):
            response = await self._requester.fetch("submit", request)
            # A 200 alone may be a captive portal's, and the messages would then be lost.
            if self._api.read_received(response.body) is None:
                raise Unreadable("the answer is no receipt")
        self._acknowledge(before + len(batch))

    def _flush(self) -> None:
        if self._write is None or self._written is None:
            return
        conversation = self.conversation
        in_flight = self._written - conversation.received if self._safeguards.resume else 0
        for data in conversation.waiting[in_flight:]:
            self._written += 1
            self._write(self._api.channel_message(self._written, data))
        if not self._safeguards.resume:
            conversation.waiting.clear()
        elif not in_flight:
            self._await_receipt()

    def _await_receipt(self) -> None:
        if self._receipt_due and self._safeguards.watchdog is not None:
            limit = self._safeguards.short_timeout if self.conversation.waiting else None
            self._receipt_due.restart(limit)

    def _acknowledge(self, received: int) -> None:
        conversation = self.conversation
        if received > conversation.received:
            del conversation.waiting[: received - conversation.received]
            conversation.received = received
            self._save()
