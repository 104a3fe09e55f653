"""One end of a TCP connection: ordered delivery, acknowledgements, closing and resets."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from chaoslab.agenda import Timer
from chaoslab.link.path import Path
from chaoslab.link.sender import Ack, Segment, Sender
from chaoslab.sink import Sink, connection_reset

# Writes this close together share a segment. On the wall clock, "at once" takes longer.
SAME_INSTANT_S = 1e-5
SAME_INSTANT_RELAYED_S = 1e-3


class Carry(Protocol):
    def __call__(
        self, payload: int, trips: float, arrive: Callable[[], None], *, relayed: bool = False
    ) -> None: ...


class End:
    """The sink that its owner writes to. The stream may open with a TLS handshake's bytes."""

    peer: "End"

    def __init__(self, path: Path, carry: Carry, on_closed: Callable[[], None]) -> None:
        self._path = path
        self._carry = carry
        self._on_closed = on_closed
        self.sender: Sender | None = None  # None until the TCP handshake is done
        self.owner: Sink | None = None
        self.closed = False  # by its owner, or by an error
        self.dead = False  # it has no state left, and answers every packet with a reset
        self.before_data: Callable[[], None] = lambda: None
        self._greeting_sent = self._greeting_due = 0
        self._on_greeted: Callable[[], None] = lambda: None
        self._received = 0
        self._held: dict[int, Segment] = {}
        self._flush = Timer()

    def establish(self, rtt_sample: float, owner: Sink) -> None:
        self.sender = Sender(self._path.agenda, rtt_sample, self._transmit, self.time_out)
        self.owner = owner

    def greet(self, size: int) -> None:
        self._greeting_sent = size
        self.feed(bytes(size))

    def expect_greeting(self, size: int, then: Callable[[], None]) -> None:
        self._greeting_due, self._on_greeted = size, then

    def feed(self, data: bytes) -> None:
        if self.sender and not self.closed:
            self.sender.write(data)
            self._flush_soon(self.sender)

    def close(self) -> None:
        """What was written is still delivered: a request that timed out may yet arrive."""
        if self.sender is None:
            self._die()
        elif not self.closed:
            self.sender.finish()
            self._flush_soon(self.sender)
            self._release()

    def reset(self, error: OSError) -> None:
        if not self.closed:
            self._die()
            self.send_reset()

    def fail(self, error: OSError) -> None:
        """Tell the owner, and not the other end."""
        owner = self.owner
        self._die()
        if owner:
            owner.reset(error)

    def time_out(self) -> None:
        self.fail(TimeoutError("TCP gave up"))

    def send_reset(self) -> None:
        relayed = self._path.relayed
        arrive = partial(self.peer.fail, connection_reset())
        self._carry(0, 0.0 if relayed else 0.5, arrive, relayed=relayed)

    def _die(self) -> None:
        self.dead = True
        if self.sender:
            self.sender.stop()
        self._release()

    def _release(self) -> None:
        self.closed, self.owner = True, None
        self._on_closed()

    def _flush_soon(self, sender: Sender) -> None:
        if not self._flush.pending:
            wait = SAME_INSTANT_RELAYED_S if self._path.relayed else SAME_INSTANT_S
            self._flush = self._path.agenda.after(wait, sender.flush)

    def _transmit(self, segment: Segment) -> None:
        relayed = self._path.relayed and segment.start >= self._greeting_sent
        trips = 0.0 if relayed else 0.5
        now = self._path.agenda.now()
        arrive = partial(self.peer._arrive, segment, segment.turn, now, self._received, 1 - trips)
        self._carry(len(segment.data), trips, arrive, relayed=relayed)

    def _arrive(
        self, segment: Segment, turn: int, sent_at: float, received: int, trips_back: float
    ) -> None:
        self.before_data()
        fresh = segment.start >= self._received
        if self.dead or self.sender is None or (self.closed and fresh and segment.data):
            self._die()
            self.send_reset()
            return
        self.sender.acknowledged_by_data(received)
        if fresh:
            self._held[segment.start] = segment
        ready = []
        while self._received in self._held:
            ready.append(self._held.pop(self._received))
            self._received = ready[-1].end
        assert self.peer.sender is not None
        ack = Ack(self._received, tuple(self._held), turn, sent_at)
        self._carry(0, trips_back, partial(self.peer.sender.acknowledged, ack))
        for each in ready:
            self._deliver(each)

    def _deliver(self, segment: Segment) -> None:
        data = segment.data[self._greeting_due :]
        if self._greeting_due:
            self._greeting_due = max(0, self._greeting_due - len(segment.data))
            if not self._greeting_due:
                self._on_greeted()
        if data and self.owner:
            self.owner.feed(data)
        if segment.fin and self.owner:
            self.owner.close()
            self.close()
