"""The sending half of TCP, by Linux's rules: what goes out when, and what goes out again."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from chaoslab.agenda import Agenda, Timer

SEGMENT_BYTES = 1448
MIN_MARGIN_S = 0.2
MAX_TIMEOUT_S = 120.0
GIVE_UP_S = 924.6  # tcp_retries2 = 15
GIVE_UP_AFTER_CLOSE_S = 102.2  # tcp_orphan_retries, 8 in effect
FIRST_WINDOW = 10
MAX_WINDOW = 256
CUBIC_BETA = 0.7


@dataclass(slots=True)
class Segment:
    start: int  # its offset in the stream
    data: bytes
    fin: bool
    turn: int = 0  # its place in the order of sending, when last sent
    held: bool = False  # the receiver has it, behind a gap
    lost: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.data) + self.fin


class Ack(NamedTuple):
    received: int  # all before this offset has arrived
    held: tuple[int, ...]  # the starts of segments that wait behind a gap
    turn: int  # these two are of the packet that it answers
    sent_at: float


class Sender:
    def __init__(
        self,
        agenda: Agenda,
        first_sample: float,
        transmit: Callable[[Segment], None],
        give_up: Callable[[], None],
    ) -> None:
        self._agenda = agenda
        self._transmit = transmit
        self._give_up = give_up
        self._srtt, self._rttvar = first_sample, first_sample / 2
        self._unsent = bytearray()
        self._offset = 0
        self._closing = self._fin_sent = False
        self._unacked: deque[Segment] = deque()
        self._turn = 0
        self._window = float(FIRST_WINDOW)
        self._threshold = float(MAX_WINDOW)
        self._recovering_until = 0
        self._timer = Timer()
        self._expiries = 0
        self._progress_at = 0.0

    @property
    def idle(self) -> bool:
        return not self._unacked

    def write(self, data: bytes) -> None:
        self._unsent += data

    def finish(self) -> None:
        self._closing = True

    def stop(self) -> None:
        self._timer.cancel()
        self._unacked.clear()
        self._unsent.clear()
        self._closing = False

    def flush(self) -> None:
        """Send what the window has room for, lost segments first."""
        if self.idle:
            self._progress_at = self._agenda.now()
        room = int(self._window) - sum(not (s.held or s.lost) for s in self._unacked)
        for segment in self._unacked:
            if segment.lost and room > 0:
                self._send(segment)
                room -= 1
        while room > 0 and (self._unsent or (self._closing and not self._fin_sent)):
            data = bytes(self._unsent[:SEGMENT_BYTES])
            del self._unsent[:SEGMENT_BYTES]
            self._fin_sent = self._closing and not self._unsent
            segment = Segment(self._offset, data, self._fin_sent)
            self._offset = segment.end
            self._unacked.append(segment)
            self._send(segment)
            room -= 1
        if self._unacked and not self._timer.pending:
            self._timer = self._agenda.after(self._next_timeout(), self._expire)

    def acknowledged(self, ack: Ack) -> None:
        if self._advance(ack.received):
            sample = self._agenda.now() - ack.sent_at
            self._rttvar += (abs(self._srtt - sample) - self._rttvar) / 4
            self._srtt += (sample - self._srtt) / 8
        for segment in self._unacked:
            if segment.start in ack.held:
                segment.held, segment.lost = True, False
            elif not (segment.held or segment.lost) and segment.turn < ack.turn:
                segment.lost = True  # a packet sent after it has arrived (RACK)
                if segment.start >= self._recovering_until:
                    self._window = self._reduce_threshold()
        self.flush()

    def acknowledged_by_data(self, received: int) -> None:
        """Every segment from the other end also says how much it has received."""
        if self._advance(received):
            self.flush()

    def _advance(self, received: int) -> bool:
        if not self._unacked or self._unacked[0].end > received:
            return False
        while self._unacked and self._unacked[0].end <= received:
            self._unacked.popleft()
            # As in Linux, a window that is not being used does not grow.
            if self._unsent or self._unacked or self._window < 2:
                self._window += 1 if self._window < self._threshold else 1 / self._window
        self._window = min(self._window, MAX_WINDOW)
        self._timer.cancel()
        self._expiries = 0
        self._progress_at = self._agenda.now()
        return True

    def _reduce_threshold(self) -> float:
        self._recovering_until = self._offset
        self._threshold = max(2.0, self._window * CUBIC_BETA)
        return self._threshold

    def _send(self, segment: Segment) -> None:
        self._turn += 1
        segment.turn, segment.lost = self._turn, False
        self._transmit(segment)

    def _next_timeout(self) -> float:
        timeout = self._srtt + max(4 * self._rttvar, MIN_MARGIN_S)
        if self._expiries == 0:
            return min(2 * self._srtt + MIN_MARGIN_S, timeout)
        return min(timeout * 2.0 ** (self._expiries - 1), MAX_TIMEOUT_S)

    def _expire(self) -> None:
        limit = GIVE_UP_AFTER_CLOSE_S if self._closing else GIVE_UP_S
        if self._agenda.now() - self._progress_at >= limit:
            self._give_up()
            return
        self._expiries += 1
        missing = [segment for segment in self._unacked if not segment.held]
        if self._expiries == 1:
            self._send(missing[-1])  # the tail-loss probe
        else:
            if self._expiries == 2:
                self._reduce_threshold()
            self._window = 1.0
            for segment in missing:
                segment.lost = True
        self.flush()
