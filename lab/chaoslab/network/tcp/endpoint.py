"""One end of a TCP connection: ordered delivery, acknowledgements, closing and resets."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Protocol

from chaoslab.network.path import PacketPath
from chaoslab.network.tcp.packets import SEGMENT_BYTES, Ack, Segment
from chaoslab.network.tcp.sender import Sender
from chaoslab.runtime.scheduler import NO_TIMER, Action
from chaoslab.runtime.streams import Sink, connection_reset

# Writes this close together share a segment. On the wall clock, "at once" takes longer.
SAME_INSTANT_S = 1e-5
SAME_INSTANT_RELAYED_S = 1e-3

DELAYED_ACK_S = 0.04


class Carry(Protocol):
    """Sends one packet towards the other end, where `arrive` is called unless it is lost."""

    def __call__(
        self, up: bool, payload: int, trips: float, arrive: Action, relayed: bool = False
    ) -> None: ...


def _nothing(*given: object) -> None:
    pass


class Reassembly:
    """Puts segments in order. They may overlap, since small ones are merged when sent again."""

    __slots__ = ("_waiting", "held", "received")

    def __init__(self) -> None:
        self.received = 0
        self.held: tuple[tuple[int, int], ...] = ()
        self._waiting: Sequence[Segment] = ()

    def add(self, segment: Segment) -> list[tuple[bytes, bool]]:
        """The data that is now in order, each piece with whether the stream ends there."""
        if segment.start == self.received and not self._waiting:
            self.received = segment.end
            return [(segment.data, segment.fin)]
        ready = []
        waiting: list[Segment] = []
        held: list[tuple[int, int]] = []
        for each in sorted((*self._waiting, segment), key=attrgetter("start")):
            if each.start > self.received:
                waiting.append(each)
                start, end = held.pop() if held and each.start <= held[-1][1] else (each.start, 0)
                held.append((start, max(end, each.end)))
            elif each.end > self.received:
                ready.append((each.data[self.received - each.start :], each.fin))
                self.received = each.end
        self._waiting, self.held = waiting, tuple(held)
        return ready


class Endpoint:
    """One end, and the sink that its owner writes to. Its bytes may open with a TLS handshake."""

    __slots__ = (
        "_acked", "_answering", "_carry", "_data_at", "_delayed_ack", "_echo", "_flush",
        "_greeting_due", "_greeting_sent", "_on_closed", "_on_greeted", "_path", "_stream", "_up",
        "accept", "closed", "dead", "owner", "peer", "sender",
    )  # fmt: skip

    peer: "Endpoint"

    def __init__(self, path: PacketPath, carry: Carry, on_closed: Action, *, up: bool) -> None:
        self._path = path
        self._up = up  # the way that its packets go
        self._carry = carry
        self._on_closed = on_closed
        self.sender: Sender | None = None  # None until the TCP handshake is done
        self.owner: Sink | None = None
        self.closed = False  # by its owner, or by an error
        self.dead = False  # it has no state left, and answers every packet with a reset
        self.accept: Callable[[Ack], None] = _nothing  # ends the handshake, if it can
        self._greeting_sent = self._greeting_due = 0
        self._on_greeted: Callable[[], None] = _nothing
        self._stream = Reassembly()
        self._acked = 0  # how much of it the other end has been sent word of
        self._echo = 0.0
        self._data_at = -math.inf
        self._answering = False  # it has been replying at once, so a reply can carry the ACK
        self._flush = self._delayed_ack = NO_TIMER

    @property
    def delivered(self) -> int:
        """How many of its bytes have arrived in order at the other end."""
        return self.peer._stream.received

    def establish(self, ack: Ack, window: int, owner: Sink) -> None:
        """Starts sending. `ack` is from the packet that completes the handshake for this end."""
        scheduler = self._path.scheduler
        # Relayed data can overtake the last packet of the handshake.
        sample = max(scheduler.now() - ack.echo, self._path.conditions.rtt)
        self.sender = Sender(scheduler, sample, window, self)
        self._echo, self.owner, self.accept = ack.sent_at, owner, _nothing

    def send_ack(self, trips: float = 0.5, *, duplicate: bool = False) -> None:
        offset = self.sender.offset if self.sender else 0
        ack = self._ack(self._path.scheduler.now(), duplicate)
        self._carry(self._up, 0, trips, partial(self.peer._ack_arrived, offset, ack))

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
        """Closes, but still delivers what was written: a timed-out request may yet arrive."""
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
        """Ends it with an error for the owner, and no word to the other end."""
        owner = self.owner
        self._die()
        if owner:
            owner.reset(error)

    def time_out(self) -> None:
        self.fail(TimeoutError("TCP gave up"))

    def send_reset(self) -> None:
        relayed = self._path.relayed
        arrive = partial(self.peer.fail, connection_reset())
        self._carry(self._up, 0, 0.0 if relayed else 0.5, arrive, relayed)

    def _die(self) -> None:
        self.dead = True
        self._delayed_ack.cancel()
        if self.sender:
            self.sender.stop()
        self._release()

    def _release(self) -> None:
        self.closed, self.owner = True, None
        self._on_closed()

    def _flush_soon(self, sender: Sender) -> None:
        if not self._flush.pending:
            wait = SAME_INSTANT_RELAYED_S if self._path.relayed else SAME_INSTANT_S
            self._flush = self._path.scheduler.after(wait, sender.flush)

    def _ack(self, now: float, duplicate: bool = False) -> Ack:
        self._delayed_ack.cancel()
        self._acked = self._stream.received
        return Ack(self._acked, self._stream.held, duplicate, now, self._echo)

    def transmit(self, segment: Segment) -> None:
        relayed = self._path.relayed and segment.start >= self._greeting_sent
        trips = 0.0 if relayed else 0.5
        ack = self._ack(segment.sent_at)
        if ack.sent_at - self._data_at < DELAYED_ACK_S:
            self._answering = True
        arrive = partial(self.peer._arrive, segment, ack, 1 - trips)
        # A relay carries each byte once, so it cannot swallow one that is sent again.
        self._carry(self._up, len(segment.data), trips, arrive, relayed and not segment.resent)

    def _ack_arrived(self, offset: int, ack: Ack) -> None:
        if self.sender is None:
            self.accept(ack)
        if self.sender:
            self._take_header(self.sender, offset, ack)

    def _take_header(self, sender: Sender, offset: int, ack: Ack) -> None:
        if offset <= self._acked and ack.sent_at > self._echo:
            self._echo = ack.sent_at
        # Relayed data crosses in no time, and so does the acknowledgement that it carries.
        sender.acknowledged(ack, self._path.conditions.rtt if self._path.relayed else 0.0)

    def _arrive(self, segment: Segment, ack: Ack, trips_back: float) -> None:
        if self.sender is None:
            self.accept(ack)
        stream = self._stream
        fresh = segment.end - segment.fin > stream.received
        if self.dead or self.sender is None or (self.closed and fresh and segment.data):
            self._die()
            self.send_reset()
            return
        if segment.end < self._acked:
            # Linux ignores the header of a packet this old, and so echoes an earlier one's time.
            self._answering = False
            self.send_ack(trips_back, duplicate=True)
            return
        self._take_header(self.sender, segment.start, ack)
        duplicate = segment.start < stream.received
        usual = segment.start == stream.received and not (stream.held or segment.fin)
        ready = stream.add(segment)
        if ready:
            self._data_at = self._path.scheduler.now()
        if duplicate or segment.fin:
            self._answering = False
        if not (usual and self._answering) or stream.received - self._acked > SEGMENT_BYTES:
            self.send_ack(trips_back, duplicate=duplicate)
        elif not self._delayed_ack.pending:
            send = partial(self._send_delayed_ack, trips_back)
            self._delayed_ack = self._path.scheduler.after(DELAYED_ACK_S, send)
        for data, fin in ready:
            self._deliver(data, fin)

    def _send_delayed_ack(self, trips: float) -> None:
        self._answering = False
        self.send_ack(trips)

    def _deliver(self, arrived: bytes, fin: bool) -> None:
        data = arrived[self._greeting_due :]
        if self._greeting_due:
            self._greeting_due = max(0, self._greeting_due - len(arrived))
            if not self._greeting_due:
                greeted, self._on_greeted = self._on_greeted, _nothing
                greeted()
        if data and self.owner:
            self.owner.feed(data)
        if fin and self.owner:
            self.owner.close()
            self.close()
