"""The sending half of TCP, by Linux's rules: what goes out when, and what goes out again.

Names in brackets are the kernel's functions, in net/ipv4/tcp_input.c and its neighbours.
"""

import math
from typing import Literal, Protocol

from chaoslab.network.tcp.congestion import (
    MAX_TIMEOUT_S,
    MIN_MARGIN_S,
    CongestionWindow,
    RttEstimator,
)
from chaoslab.network.tcp.packets import SEGMENT_BYTES, Ack, Segment
from chaoslab.runtime.scheduler import NO_TIMER, Scheduler


def give_up_after(retries: int) -> float:
    """The seconds that the retries take from the least timeout [tcp_model_timeout]."""
    return round(sum(min(MIN_MARGIN_S * 2.0**n, MAX_TIMEOUT_S) for n in range(retries + 1)), 3)


PROBE_MARGIN_S = 0.002
GIVE_UP_S = give_up_after(15)  # tcp_retries2
GIVE_UP_AFTER_CLOSE_S = give_up_after(8)  # tcp_orphan_retries, as it is in effect

# When later packets show up a gap, it is "doubting" until it takes that for a loss.
RecoveryState = Literal["open", "doubting", "recovering", "timed out"]

_NOTHING = Segment(0, 0, b"", fin=False)


class SendingEnd(Protocol):
    """The endpoint that a sender works for."""

    def transmit(self, segment: Segment) -> None: ...

    def time_out(self) -> None: ...


class Sender:
    """Cuts written bytes into segments, and sends each until it is acknowledged."""

    __slots__ = (
        "_closing", "_end", "_fin_sent", "_first_resent_at", "_latest", "_probe_was_resent",
        "_probed", "_progress_at", "_recovered_at", "_round_trip", "_scheduler", "_sent_at",
        "_state", "_timeouts", "_timer", "_turn", "_unacked", "_unsent", "_window",
        "acked", "offset",
    )  # fmt: skip

    def __init__(
        self, scheduler: Scheduler, first_sample: float, first_window: int, end: SendingEnd
    ) -> None:
        self._scheduler = scheduler
        self._end = end
        self._round_trip = RttEstimator(first_sample)
        self._window = CongestionWindow(first_window)
        self._unsent = bytearray()
        self._unacked: list[Segment] = []
        self.acked = self.offset = self._turn = 0
        self._closing = self._fin_sent = False
        self._state: RecoveryState = "open"
        self._latest = _NOTHING  # the last sent of those known to have arrived
        self._recovered_at = 0  # the offset whose acknowledgement makes the state open again
        self._first_resent_at = math.inf  # in this recovery
        self._probed: int | None = None  # the offset at the last probe, until its outcome is known
        self._probe_was_resent = False
        self._timer = NO_TIMER
        self._timeouts = 0
        self._progress_at = self._sent_at = scheduler.now()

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
        now, window = self._scheduler.now(), self._window
        if not self._unacked:
            self._progress_at = now
            window.rest(now - self._sent_at, now, self._round_trip.timeout)
        room = at_first = window.size - self._in_flight()
        while room > 0 and self._has_more():
            self._send_new(now)
            room -= 1
        window.note_use(len(self._unacked), room <= 0, self.acked, self.offset)
        if room < at_first and (self._state == "open" or not self._timer.pending):
            self._set_timer(self._unacked[0].sent_at + self._round_trip.timeout - now)

    def acknowledged(self, ack: Ack, least_sample: float) -> None:
        """Take in what a packet from the other end says [tcp_ack]."""
        if self._probed is not None and ack.received >= self._probed:
            self._judge_probe(ack, self._probed)
        if not self._unacked or ack.received < self.acked:
            return
        self.acked = ack.received
        first, now = self._unacked[0], self._scheduler.now()
        if self.acked == first.end == self.offset and self._state == "open" and not first.resent:
            # The usual case, kept quick: one segment was out, and it arrived.
            self._unacked.clear()
            self._timer.cancel()
            self._timer = NO_TIMER
            self._round_trip.add(max(now - first.sent_at, least_sample), self.acked, self.offset)
            self._timeouts = 0
            self._window.grow(1, now, self._round_trip.least)
            if self._unsent or self._closing:
                self.flush()
            return
        done = []
        while self._unacked and self._unacked[0].end <= ack.received:
            done.append(self._unacked.pop(0))
        arrived = [segment for segment in done if not segment.held]
        newly_held = self._mark_held(ack) if ack.held else []
        if not (done or newly_held):
            return
        if (since := self._sample_start(ack, done, newly_held)) is not None:
            self._round_trip.add(max(now - since, least_sample), self.acked, self.offset)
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
        """When a round trip began [tcp_ack_update_rtt]. Lost ACKs inflate it: hence long stalls."""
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
            self._window.grow(delivered, self._scheduler.now(), self._round_trip.least)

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
        elif self._state != "open" and self.acked >= self._recovered_at:
            if needless:
                window.undo_cut()
            elif self._state == "recovering":
                window.size = window.threshold
            self._state = "open"

    def _find_losses(self, ack: Ack, arrived: list[Segment]) -> bool:
        """Marks a segment as lost once one sent after it has arrived (RACK)."""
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
                self._timer = self._scheduler.after(wait, self._stop_doubting)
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

    def _enter(self, state: RecoveryState) -> None:
        if self._state in ("open", "doubting"):
            self._first_resent_at = math.inf
        self._window.cut()
        self._state, self._recovered_at, self._probed = state, self.offset, None

    def _judge_probe(self, ack: Ack, probed: int) -> None:
        """Cuts the window if later data shows that a probe mended a loss [tcp_process_tlp_ack]."""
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
        """Sends a segment again, with small ones that follow it [tcp_retrans_try_collapse]."""
        now, first = self._scheduler.now(), self._unacked[index]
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
        self._end.transmit(segment)

    def _set_timer(self, timeout_in: float) -> None:
        """Sets the timeout, or on an open connection a probe first [tcp_schedule_loss_probe]."""
        self._timer.cancel()
        if self._state == "open":
            # The acknowledgement of a lone segment may be delayed.
            margin = MIN_MARGIN_S if len(self._unacked) == 1 else PROBE_MARGIN_S
            wait, action = 2 * self._round_trip.smoothed + margin, self._probe
            if 0 < timeout_in < wait:
                wait = timeout_in
        else:
            wait, action = self._round_trip.timeout, self._time_out
        self._timer = self._scheduler.at(self._scheduler.now() + wait, action)

    def _probe(self) -> None:
        if self._probed is None:
            self._probe_was_resent = not self._has_more()
            if self._probe_was_resent:
                self._resend(len(self._unacked) - 1)
            else:
                self._send_new(self._scheduler.now())
            self._probed = self.offset
        self._timer = self._scheduler.after(self._round_trip.timeout, self._time_out)

    def _time_out(self) -> None:
        limit = GIVE_UP_AFTER_CLOSE_S if self._closing else GIVE_UP_S
        if self._scheduler.now() - self._progress_at >= limit:
            self._end.time_out()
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
