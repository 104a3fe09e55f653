"""The sending half of TCP, by Linux's rules: what goes out when, and what goes out again.

Names in brackets are the kernel's functions, in net/ipv4/tcp_input.c and its neighbours.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from chaoslab.agenda import Agenda, Timer

SEGMENT_BYTES = 1448
MIN_MARGIN_S = 0.2
PROBE_MARGIN_S = 0.002
MAX_TIMEOUT_S = 120.0
GIVE_UP_S = 924.6  # tcp_retries2 = 15
GIVE_UP_AFTER_CLOSE_S = 102.2  # tcp_orphan_retries, 8 in effect
FIRST_WINDOW = 10
MAX_WINDOW = 256
CUBIC_BETA = 0.7
CUBIC_C = 0.4
CUBIC_ALPHA = 3 * (1 - CUBIC_BETA) / (1 + CUBIC_BETA)  # segments a round trip, to match Reno


@dataclass(slots=True)
class Segment:
    start: int  # its offset in the stream
    end: int  # a FIN counts as a byte
    data: bytes
    fin: bool
    turn: int = 0  # its place in the order of sending, when last sent
    sent_at: float = 0.0
    resent: bool = False
    held: bool = False  # the receiver has it, behind a gap
    lost: bool = False


@dataclass(slots=True)
class Ack:
    """What every packet, with data or without, says of the stream that goes the other way."""

    received: int  # all before this offset has arrived
    held: tuple[tuple[int, int], ...]  # the ranges that wait behind a gap (SACK)
    duplicate: bool  # the packet that it answers had arrived before (D-SACK)
    sent_at: float
    echo: float  # the `sent_at` of the latest packet to arrive in order


class RoundTrip:
    """The estimate behind the timeout [tcp_rtt_estimator]. It rises at once and falls slowly."""

    def __init__(self, sample: float) -> None:
        self.smoothed = self.least = sample
        self._deviation = sample / 2
        self._margin = self._round_margin = max(2 * sample, MIN_MARGIN_S)
        self._round_ends = 0
        self.timeout = min(sample + self._margin, MAX_TIMEOUT_S)

    def add(self, sample: float, acked: int, sent: int) -> None:
        if sample < self.least:
            self.least = sample
        error = sample - self.smoothed
        self.smoothed += error / 8
        change = abs(error) - self._deviation
        self._deviation += change / (32 if error < 0 < change else 4)
        if 4 * self._deviation > self._round_margin:
            self._round_margin = 4 * self._deviation
            self._margin = max(self._margin, self._round_margin)
        if acked > self._round_ends:
            self._margin -= (self._margin - self._round_margin) / 4
            self._round_ends, self._round_margin = sent, MIN_MARGIN_S
        self.timeout = min(self.smoothed + self._margin, MAX_TIMEOUT_S)

    def back_off(self) -> None:
        """It stays doubled until the next sample."""
        self.timeout = min(2 * self.timeout, MAX_TIMEOUT_S)


class Window:
    """How many segments may be in flight."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.threshold = MAX_WINDOW
        self._credit = 0  # segments delivered since it last grew
        self._peak = self._curve_base = 0
        self._curve_began: float | None = None
        self._reno = 0.0
        self._before = size, self.threshold
        self._delivered = self.sent = 0  # since the last cut
        self._most_used = self._round_ends = 0
        self._filled = False

    def note_use(self, outstanding: int, filled: bool, acked: int, sent: int) -> None:
        """A window that is not being used does not grow [tcp_cwnd_validate]."""
        busier = not self._filled and outstanding > self._most_used
        if acked >= self._round_ends or filled or busier:
            self._most_used, self._filled, self._round_ends = outstanding, filled, sent

    def grow(self, delivered: int, now: float, rtt: float) -> None:
        if self.size < self.threshold:
            if not (self._filled or self.size < 2 * self._most_used):
                return
            step = min(delivered, self.threshold - self.size)
            self.size, delivered = self.size + step, delivered - step
        elif not self._filled:
            return
        if delivered:
            self._credit += delivered
            if self._credit * self._cubic_rate(delivered, now, rtt) >= 1:
                self.size, self._credit = min(self.size + 1, MAX_WINDOW), 0

    def _cubic_rate(self, delivered: int, now: float, rtt: float) -> float:
        """Segments to add for each one delivered [bictcp_update]."""
        if self._curve_began is None:
            self._curve_began, self._curve_base, self._reno = now, self.size, self.size
        top = max(self._peak, self._curve_base)
        past_top = now + rtt - self._curve_began - math.cbrt((top - self._curve_base) / CUBIC_C)
        self._reno += CUBIC_ALPHA * delivered / self.size
        target = max(int(top + CUBIC_C * past_top**3), int(self._reno))
        # Linux's bounds: a half at most, and a twentieth at least while no peak is known.
        return min(max((target - self.size) / self.size, 0.0 if self._peak else 0.05), 0.5)

    def cut(self) -> None:
        self._before = self.size, max(self.threshold, self.size * 3 // 4)
        self.threshold = max(2, int(self.size * CUBIC_BETA))
        self._peak = int(self.size * (1 + CUBIC_BETA) / 2) if self.size < self._peak else self.size
        self._curve_began = None
        self._credit = self._delivered = self.sent = 0

    def collapse(self) -> None:
        self.size, self._peak, self._curve_began = 1, 0, None

    def undo_cut(self) -> None:
        size, threshold = self._before
        self.size, self.threshold = max(self.size, size), max(self.threshold, threshold)

    def ease_down(self, delivered: int, in_flight: int, going_well: bool) -> None:
        """While recovering, send in proportion to what arrives [tcp_cwnd_reduction]."""
        self._delivered += delivered
        if in_flight > self.threshold:
            room = math.ceil(self._delivered * self.threshold / self._before[0]) - self.sent
        else:
            room = max(self._delivered - self.sent, delivered) + going_well
            room = min(room, self.threshold - in_flight)
        self.size = in_flight + max(room, 0 if self.sent else 1)

    def rest(self, idle: float, now: float, timeout: float) -> None:
        """While idle, the curve stands still and each timeout halves it [tcp_cwnd_restart]."""
        if self._curve_began is not None:
            self._curve_began = min(self._curve_began + idle, now)
        if self.size > FIRST_WINDOW and idle > timeout:
            self.threshold = max(self.threshold, self.size * 3 // 4)
            self.size = max(self.size >> int(idle / timeout), FIRST_WINDOW)


# When later packets show up a gap, it is "doubting" until it takes that for a loss.
State = Literal["open", "doubting", "recovering", "timed out"]


class Sender:
    def __init__(
        self,
        agenda: Agenda,
        first_sample: float,
        first_window: int,
        transmit: Callable[[Segment], None],
        give_up: Callable[[], None],
    ) -> None:
        self._agenda = agenda
        self._transmit = transmit
        self._give_up = give_up
        self._round_trip = RoundTrip(first_sample)
        self._window = Window(first_window)
        self._unsent = bytearray()
        self._unacked: list[Segment] = []
        self._acked = self.offset = self._turn = 0
        self._closing = self._fin_sent = False
        self._state: State = "open"
        self._latest = Segment(0, 0, b"", fin=False)  # the last sent of those known to have arrived
        self._recovered_at = 0  # the offset whose acknowledgement makes the state open again
        self._first_resent_at = math.inf  # in this recovery
        self._probed: int | None = None  # the offset at the last probe, until its outcome is known
        self._probe_was_resent = False
        self._timer = Timer()
        self._timeouts = 0
        self._progress_at = self._sent_at = agenda.now()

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
        """Send as much of what is new as the window has room for."""
        if not self._has_more():
            return
        now, window = self._agenda.now(), self._window
        if not self._unacked:
            self._progress_at = now
            window.rest(now - self._sent_at, now, self._round_trip.timeout)
        room = at_first = window.size - self._in_flight()
        while room > 0 and self._has_more():
            self._send_new(now)
            room -= 1
        window.note_use(len(self._unacked), room <= 0, self._acked, self.offset)
        if room < at_first and (self._state == "open" or not self._timer.pending):
            self._set_timer(self._unacked[0].sent_at + self._round_trip.timeout - now)

    def acknowledged(self, ack: Ack, least_sample: float) -> None:
        """Take in what a packet from the other end says [tcp_ack]."""
        if self._probed is not None and ack.received >= self._probed:
            self._judge_probe(ack, self._probed)
        if not self._unacked or ack.received < self._acked:
            return
        self._acked = ack.received
        first = self._unacked[0]
        if self._acked == first.end == self.offset and self._state == "open" and not first.resent:
            # The usual case, kept quick: one segment was out, and it arrived.
            self._unacked.clear()
            self._timer.cancel()
            sample = self._agenda.now() - first.sent_at
            self._round_trip.add(max(sample, least_sample), self._acked, self.offset)
            self._timeouts = 0
            self._window.grow(1, self._agenda.now(), self._round_trip.least)
            self.flush()
            return
        done = []
        while self._unacked and self._unacked[0].end <= ack.received:
            done.append(self._unacked.pop(0))
        arrived = [segment for segment in done if not segment.held]
        newly_held = self._mark_held(ack) if ack.held else []
        if not (done or newly_held):
            return
        now = self._agenda.now()
        if (since := self._sample_start(ack, done, newly_held)) is not None:
            self._round_trip.add(max(now - since, least_sample), self._acked, self.offset)
        if done:
            self._timeouts, self._progress_at = 0, now
        if ack.held or self._state != "open" or any(s.resent for s in arrived):
            self._recover(ack, arrived + newly_held, bool(done))
        else:
            self._window.grow(len(arrived), now, self._round_trip.least)
        if not self._unacked:
            self._timer.cancel()
        elif done and self._state != "doubting":
            self._set_timer(self._round_trip.timeout)
        if self._state != "open":
            self._resend_lost()
        self.flush()

    def _has_more(self) -> bool:
        return bool(self._unsent) or (self._closing and not self._fin_sent)

    def _in_flight(self) -> int:
        if self._state == "open":
            return len(self._unacked)
        return sum(not (segment.held or segment.lost) for segment in self._unacked)

    def _mark_held(self, ack: Ack) -> list[Segment]:
        newly_held = []
        for segment in self._unacked:
            if not segment.held and any(a <= segment.start < segment.end <= b for a, b in ack.held):
                segment.held, segment.lost = True, False
                newly_held.append(segment)
        return newly_held

    @staticmethod
    def _sample_start(ack: Ack, done: list[Segment], newly_held: list[Segment]) -> float | None:
        """[tcp_ack_update_rtt] Lost acknowledgements inflate samples: hence the long stalls."""
        timed = newly_held if any(s.resent for s in done) else done + newly_held
        for segment in timed:
            if not segment.resent and (not segment.held or segment in newly_held):
                return segment.sent_at
        return ack.echo if done else None

    def _recover(self, ack: Ack, arrived: list[Segment], advanced: bool) -> None:
        """Take in an acknowledgement that may bear on a loss [tcp_fastretrans_alert]."""
        self._leave_if_over(ack, arrived, advanced)
        found_loss = self._find_losses(ack, arrived)
        delivered = len(arrived) + ack.duplicate  # a needless repeat has left the network too
        if self._state == "recovering":
            self._window.ease_down(delivered, self._in_flight(), advanced and not found_loss)
        elif advanced:
            self._window.grow(delivered, self._agenda.now(), self._round_trip.least)

    def _leave_if_over(self, ack: Ack, arrived: list[Segment], advanced: bool) -> None:
        window = self._window
        needless = advanced and ack.echo < self._first_resent_at < math.inf
        if self._state == "timed out" and (
            needless or any(not s.resent and s.end <= self._recovered_at for s in arrived)
        ):
            # What was sent before the timeout did arrive, so the timeout is taken back (F-RTO).
            window.undo_cut()
            self._state = "open"
            for segment in self._unacked:
                segment.lost = False
        elif self._state == "doubting":
            self._state = "open"  # until the gap is found again
        elif self._state != "open" and self._acked >= self._recovered_at:
            if needless:
                window.undo_cut()
            elif self._state == "recovering":
                window.size = window.threshold
            self._state = "open"

    def _find_losses(self, ack: Ack, arrived: list[Segment]) -> bool:
        """A segment is lost once one sent after it has arrived (RACK)."""
        for segment in arrived:
            earlier_copy = segment.resent and not segment.held and ack.echo < segment.sent_at
            if segment.turn > self._latest.turn and not earlier_copy:
                self._latest = segment
        lost = self._overtaken()
        if self._state == "open" and lost:
            # It may only have been reordered, unless three others have passed it.
            wait = lost[0].sent_at - self._latest.sent_at + self._round_trip.least / 4
            if wait > 0 and sum(segment.held for segment in self._unacked) < 3:
                self._state, lost = "doubting", []
                self._timer.cancel()
                self._timer = self._agenda.after(wait, self._stop_doubting)
        for segment in lost:
            segment.lost = True
        if self._state == "open":
            if any(s.lost or s.held for s in self._unacked):
                self._enter("recovering")
                self._set_timer(self._round_trip.timeout)
        elif self._state == "timed out" and any(segment.resent for segment in lost):
            self._enter("recovering")
        return bool(lost)

    def _overtaken(self) -> list[Segment]:
        return [s for s in self._unacked if s.turn < self._latest.turn and not (s.held or s.lost)]

    def _stop_doubting(self) -> None:
        for segment in self._overtaken():
            segment.lost = True
        self._enter("recovering")
        self._window.ease_down(1, self._in_flight(), going_well=False)
        self._set_timer(self._round_trip.timeout)
        self._resend_lost()

    def _enter(self, state: State) -> None:
        if self._state in ("open", "doubting"):
            self._first_resent_at = math.inf
        self._window.cut()
        self._state, self._recovered_at, self._probed = state, self.offset, None

    def _judge_probe(self, ack: Ack, probed: int) -> None:
        """Only later data shows that a probe mended a loss [tcp_process_tlp_ack]."""
        if ack.duplicate or not self._probe_was_resent:
            self._probed = None
        elif ack.received > probed:
            self._probed = None
            self._window.cut()
            self._window.size = self._window.threshold

    def _send_new(self, now: float) -> None:
        data = bytes(self._unsent[:SEGMENT_BYTES])
        del self._unsent[:SEGMENT_BYTES]
        fin = self._fin_sent = self._closing and not self._unsent
        segment = Segment(self.offset, self.offset + len(data) + fin, data, fin)
        self.offset = segment.end
        self._unacked.append(segment)
        self._send(segment, now)

    def _resend_lost(self) -> None:
        room, index = self._window.size - self._in_flight(), 0
        while room > 0 and index < len(self._unacked):
            if self._unacked[index].lost:
                self._resend(index)
                room -= 1
                if index == 0:
                    self._set_timer(self._round_trip.timeout)
            index += 1

    def _resend(self, index: int) -> None:
        """Small segments that follow it go in the same packet [tcp_retrans_try_collapse]."""
        now, first = self._agenda.now(), self._unacked[index]
        data, last = first.data, first
        while index + 1 < len(self._unacked):
            following = self._unacked[index + 1]
            if following.held or len(data) + len(following.data) > SEGMENT_BYTES:
                break
            last = self._unacked.pop(index + 1)
            data += last.data
        self._unacked[index] = Segment(first.start, last.end, data, last.fin, resent=True)
        self._first_resent_at = min(self._first_resent_at, now)
        self._send(self._unacked[index], now)

    def _send(self, segment: Segment, now: float) -> None:
        self._turn += 1
        segment.turn = self._turn
        segment.sent_at = self._sent_at = now
        self._window.sent += 1
        self._transmit(segment)

    def _set_timer(self, timeout_in: float) -> None:
        """Only an open connection probes before it times out [tcp_schedule_loss_probe]."""
        self._timer.cancel()
        if self._state != "open":
            self._timer = self._agenda.after(self._round_trip.timeout, self._time_out)
            return
        # The acknowledgement of a lone segment may be delayed.
        margin = MIN_MARGIN_S if len(self._unacked) == 1 else PROBE_MARGIN_S
        wait = 2 * self._round_trip.smoothed + margin
        self._timer = self._agenda.after(
            min(wait, timeout_in) if timeout_in > 0 else wait, self._probe
        )

    def _probe(self) -> None:
        if self._probed is None:
            self._probe_was_resent = not self._has_more()
            if self._probe_was_resent:
                self._resend(len(self._unacked) - 1)
            else:
                self._send_new(self._agenda.now())
            self._probed = self.offset
        self._timer = self._agenda.after(self._round_trip.timeout, self._time_out)

    def _time_out(self) -> None:
        limit = GIVE_UP_AFTER_CLOSE_S if self._closing else GIVE_UP_S
        if self._agenda.now() - self._progress_at >= limit:
            self._give_up()
            return
        if self._state == "open" or (self._state == "timed out" and not self._timeouts):
            self._enter("timed out")
        self._state, self._recovered_at = "timed out", self.offset
        self._timeouts += 1
        self._round_trip.back_off()
        self._window.collapse()
        for segment in self._unacked:
            segment.lost = not segment.held
        self._resend(0)
        self._set_timer(self._round_trip.timeout)
