"""A TCP connection across the link: its handshakes, its keep-alives and its place in a NAT."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from chaoslab.network.exposure import ConnectionUse
from chaoslab.network.path import HEADER_BYTES, PacketPath
from chaoslab.network.tcp.congestion import FIRST_WINDOW
from chaoslab.network.tcp.endpoint import Endpoint
from chaoslab.network.tcp.packets import Ack
from chaoslab.runtime.scheduler import NO_TIMER, Action
from chaoslab.runtime.streams import Dial, Sink, connection_reset
from chaoslab_clients.stacks import KeepAlive

# Linux's schedules. After the last gap, that side gives up.
SYN_GAPS_S = tuple(b - a for a, b in pairwise((0, 1, 2, 3, 4, 5, 7, 11, 19, 35, 67, 131)))
SYN_ACK_GAPS_S = (1, 2, 4, 8, 16, 32)

# A full TLS 1.3 handshake: one round trip, with the certificates on the way back.
CLIENT_HELLO_BYTES = 517
SERVER_HELLO_BYTES = 3500


@dataclass(frozen=True, slots=True)
class TcpOptions:
    """What all the connections of one link have in common."""

    tls: bool = False
    nat_idle: float | None = None
    keep_alive: KeepAlive | None = None  # the device's


def first_window(sent: list[float], ack: Ack) -> int:
    """The window to start with: one segment, if the handshake needed two repeats."""
    return 1 if len(sent) > 2 and ack.echo > sent[0] else FIRST_WINDOW


class TcpConnection:
    """Joins the device's endpoint to the gateway's. It sends its first SYN when it is made."""

    __slots__ = (
        "_active_at", "_app", "_early_until", "_first_syn_at", "_heard_at", "_keep_alive_timer",
        "_nat_resets", "_on_open", "_on_over", "_options", "_path", "_relay_swallows", "_scheduler",
        "_silent", "_stalled_until", "_stranded", "_syn_ack_timeouts", "_syn_ack_timer",
        "_syn_acks", "_syn_timer", "_syns", "device", "gateway", "usage",
    )  # fmt: skip

    def __init__(
        self,
        path: PacketPath,
        options: TcpOptions,
        dial: Dial,
        app: Sink,
        on_open: Callable[[], None],
        on_over: Callable[["TcpConnection"], None],
        usage: ConnectionUse,
    ) -> None:
        self.usage = usage
        self._path = path
        self._scheduler = path.scheduler
        self._options = options
        self._app = app
        self._on_open = on_open
        self._on_over = on_over
        carry, end_closed = self._carry, self._end_closed
        self.device = Endpoint(path, carry, end_closed, up=True)
        self.gateway = Endpoint(path, carry, end_closed, up=False)
        self.device.peer, self.gateway.peer = self.gateway, self.device
        self.device.owner = app
        self.gateway.accept = partial(self._accept, dial)
        self._silent = self._relay_swallows = self._nat_resets = self._stranded = False
        self._active_at = self._heard_at = self._scheduler.now()
        self._first_syn_at: float | None = None  # when the first SYN to arrive was sent
        self._syns: list[float] = []  # when each was sent
        self._syn_acks: list[float] = []
        self._syn_ack_timeouts = 0
        self._syn_timer = self._syn_ack_timer = self._keep_alive_timer = NO_TIMER
        # After a loss: the offsets, up and down, whose acknowledgement ends the stall.
        self._stalled_until: tuple[int, int] | None = None
        self._early_until = 0.0  # when keep-alives change to their usual pace
        if options.keep_alive and options.keep_alive.early_for:
            usage.on_http1_request = partial(self._hasten_keep_alives, options.keep_alive)
        self._send_syn()

    @property
    def established(self) -> bool:
        return self.device.sender is not None

    @property
    def can_deliver(self) -> bool:
        return not (self._silent or self.device.dead or self.gateway.dead)

    def silence(self, *, resets: bool = False) -> None:
        """Lets nothing through from now on, and tells neither end.

        With `resets`, the device's packets draw a reset, unless something else swallows them too.
        """
        self._nat_resets = resets and (self._nat_resets or not self._silent)
        self._silent = True
        # A relay that has this connection makes the black hole; the timers still run here.
        # What slipped through before it took hold would be acknowledged, and so draw a reset.
        self._relay_swallows = self.gateway.sender is not None and not resets

    def strand(self) -> None:
        """Takes its address away, so that the device has no route for its packets, SYNs too."""
        self.silence()
        self._stranded = True

    def _carry(
        self, up: bool, payload: int, trips: float, arrive: Action, relayed: bool = False
    ) -> None:
        if self._stranded and up:
            return
        for exposure in self._path.changed_by:
            self.usage.expose_to(exposure)
        # Decided as it leaves, since a relay changes how long a packet is on the link.
        if self._nat_resets and up and not self.device.dead:  # a reset is never answered
            reply = partial(self._path.carry, False, 0, 0.5, self._nat_reset_arrived)
            self._path.carry(True, payload, 0.5, reply)
        else:
            cross_nat = partial(self._cross_nat, up, payload, arrive, relayed)
            self._path.carry(up, payload, trips, cross_nat, self._lost)

    def _cross_nat(self, up: bool, payload: int, arrive: Action, relayed: bool) -> None:
        now, nat_idle = self._scheduler.now(), self._options.nat_idle
        if nat_idle and self.established and now - self._active_at > nat_idle:
            self._silent, self._relay_swallows = True, False
            self.usage.note_death(self._active_at + nat_idle, None)
        if not self._silent:
            self._active_at = now
        elif not (relayed and self._relay_swallows):
            return
        if not up:
            self._heard_at = now
            self._path.meter.count(payload + HEADER_BYTES, now, up=False)
        arrive()
        if self._stalled_until and self._has_delivered(*self._stalled_until):
            self._stalled_until = None
            self.usage.note_recovery(now)

    def _lost(self) -> None:
        """Notes a lost packet, unless nothing waits for it, as for a keep-alive."""
        device, gateway = self.device.sender, self.gateway.sender
        up, down = device.offset if device else 0, gateway.offset if gateway else 0
        if not self._has_delivered(up, down):
            self._stalled_until = up, down
            self.usage.note_loss(self._scheduler.now())

    def _has_delivered(self, up: int, down: int) -> bool:
        device, gateway = self.device.sender, self.gateway.sender
        return bool(device and gateway and device.acked >= up and gateway.acked >= down)

    def _nat_reset_arrived(self) -> None:
        if not self._stranded:
            self._path.meter.count(HEADER_BYTES, self._scheduler.now(), up=False)
            self.device.fail(connection_reset())

    def _send_syn(self) -> None:
        if len(self._syns) == len(SYN_GAPS_S):
            self.device.time_out()
            return
        now = self._scheduler.now()
        self._carry(True, 0, 0.5, partial(self._syn_arrived, now))
        self._syn_timer = self._scheduler.after(SYN_GAPS_S[len(self._syns)], self._send_syn)
        self._syns.append(now)

    def _syn_arrived(self, sent_at: float) -> None:
        if self.gateway.sender is None and not self.gateway.dead:
            if self._first_syn_at is None:
                self._first_syn_at, self._syn_acks, self._syn_ack_timeouts = sent_at, [], 0
            self._send_syn_ack()

    def _send_syn_ack(self) -> None:
        assert self._first_syn_at is not None
        ack = Ack(0, (), False, self._scheduler.now(), self._first_syn_at)
        self._syn_acks.append(ack.sent_at)
        self._carry(False, 0, 0.5, partial(self._syn_ack_arrived, ack))
        # Answering a repeated SYN starts the wait again.
        self._syn_ack_timer.cancel()
        gap = SYN_ACK_GAPS_S[self._syn_ack_timeouts]
        self._syn_ack_timer = self._scheduler.after(gap, self._repeat_syn_ack)

    def _repeat_syn_ack(self) -> None:
        self._syn_ack_timeouts += 1
        if self.gateway.dead or self._syn_ack_timeouts == len(SYN_ACK_GAPS_S):
            self._first_syn_at = None
        else:
            self._send_syn_ack()

    def _syn_ack_arrived(self, ack: Ack) -> None:
        if self.device.dead:
            self.device.send_reset()
            return
        if self.established:
            self.device.send_ack()
            return
        self._syn_timer.cancel()
        self._syn_timer = NO_TIMER
        self._active_at = self._scheduler.now()
        self.device.establish(ack, first_window(self._syns, ack), self._app)
        self._syns.clear()
        self.device.send_ack()
        if self._options.keep_alive:
            self._keep_alive(self._options.keep_alive, 0)
        if self._options.tls:
            self.device.greet(CLIENT_HELLO_BYTES)
            self.device.expect_greeting(SERVER_HELLO_BYTES, self._on_open)
        else:
            self._on_open()

    def _accept(self, dial: Dial, ack: Ack) -> None:
        if self.gateway.dead or self._first_syn_at is None:
            return
        self._syn_ack_timer.cancel()
        window = first_window(self._syn_acks, ack) if self._syn_ack_timeouts else FIRST_WINDOW
        self._syn_acks, self._syn_ack_timer = [], NO_TIMER
        self.gateway.establish(ack, window, dial(self.gateway))
        if self._options.tls:
            answer = partial(self.gateway.greet, SERVER_HELLO_BYTES)
            self.gateway.expect_greeting(CLIENT_HELLO_BYTES, answer)

    def _hasten_keep_alives(self, rule: KeepAlive) -> None:
        self._early_until = self._scheduler.now() + rule.early_for
        if self._keep_alive_timer.pending:
            self._keep_alive_timer.cancel()
            self._keep_alive_timer = self._scheduler.after(
                rule.early_idle, partial(self._keep_alive, rule, 0)
            )

    def _keep_alive(self, rule: KeepAlive, unanswered: int) -> None:
        assert self.device.sender is not None
        if not self.usage.keeps_alive:
            return
        now = self._scheduler.now()
        wait = self._heard_at + (rule.early_idle if now < self._early_until else rule.idle) - now
        if wait > 1e-6:
            unanswered = 0
        elif unanswered == rule.probes:
            self.device.time_out()
            return
        else:
            wait = rule.interval
            if self.device.sender.idle:
                self._carry(True, 0, 0.5, self._probe_arrived)
                unanswered += 1
        again = partial(self._keep_alive, rule, unanswered)
        self._keep_alive_timer = self._scheduler.after(wait, again)

    def _probe_arrived(self) -> None:
        if self.gateway.dead:
            self.gateway.send_reset()
        else:
            self._carry(False, 0, 0.5, lambda: None)

    def _end_closed(self) -> None:
        if self.device.closed:
            self._syn_timer.cancel()
            self._keep_alive_timer.cancel()
            if self.gateway.closed or not self.established:
                self._on_over(self)
