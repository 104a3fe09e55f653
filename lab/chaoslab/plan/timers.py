"""The timers of a run that contradict each other. They get a warning, and change no verdict."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from chaoslab.config.times import write_time
from chaoslab.scenario.client import ClientModule
from chaoslab.scenario.model import Scenario
from chaoslab_clients.follower import Transport
from chaoslab_clients.stacks import Stack
from chaoslab_clients.strategy import Strategy


class Timer(NamedTuple):
    """A time limit or an interval, under the name that a reader knows it by."""

    name: str
    seconds: float | None  # None if it is off, or infinite where that is still a wait

    def __str__(self) -> str:
        time = write_time(self.seconds) if self.seconds and self.seconds < math.inf else "off"
        return f"{self.name} ({time})"


class TimerConflict(NamedTuple):
    """A limit that is up before what it should outlast."""

    limit: Timer
    needed: Timer
    result: str

    def words(self, *, swept: bool) -> str:
        """A sweep's has no times, so that its points share one warning."""
        if swept:
            return f"where {self.limit.name} is no longer than {self.needed.name}, {self.result}"
        return f"{self.limit} is no longer than {self.needed}, so {self.result}"


def timer_conflicts(scenario: Scenario, name: str, *, on_target: bool) -> list[TimerConflict]:
    """Those that the scenario's strategy of that name can meet, of the timers that are known."""
    strategy, server = scenario.strategies[name], scenario.server
    if on_target or isinstance(strategy, ClientModule):
        return []
    pairs = []
    for transport in (each for each in strategy.transports if each.subscribes):
        if transport.streams:
            needed, what = Timer("`heartbeat`", server.heartbeat), "stream"
        else:
            needed, what = Timer("`long_poll_hold`", server.long_poll_hold), "long poll"
        result = f"a healthy {what} can be cut whenever its job is quiet"
        pairs += [TimerConflict(t, needed, result) for t in _limits(scenario, strategy, transport)]
    for stack in scenario.devices.stacks().values():
        if stack.timeout and stack.timeout < (asked := strategy.submit_timeout):
            result = "a silent request fails sooner than the app allows"
            pairs.append(
                TimerConflict(_read_timeout(stack), Timer("`request_timeout`", asked), result)
            )
    if strategy.idempotency_key:
        lifetime = Timer("`key_lifetime`", server.key_lifetime)
        result = "a late retry can make a second job"
        pairs.append(
            TimerConflict(lifetime, Timer("`lookup_after`", strategy.lookup_after), result)
        )
    return [
        each
        for each in dict.fromkeys(pairs)
        if each.limit.seconds and each.needed.seconds and each.limit.seconds <= each.needed.seconds
    ]


def _limits(scenario: Scenario, strategy: Strategy, transport: Transport) -> Iterator[Timer]:
    """Whatever ends a subscription on which the server says nothing."""
    proxy, network = scenario.proxy, scenario.network
    stacks = list(scenario.devices.stacks().values())

    def pings_within(stack: Stack, limit: float | None) -> bool:
        ping = strategy.ping_on(stack) if transport.own_socket or network.http == "2" else None
        return bool(ping and limit and ping < limit)

    def keeps_nat_open(stack: Stack) -> bool:
        probes = stack.keep_alive is not None and stack.keep_alive.idle < (network.nat_idle or 0)
        return probes or pings_within(stack, network.nat_idle)

    yield Timer("`watchdog`", strategy.watchdog)
    # A WebSocket's pings pass through the gateway. Those of HTTP/2 belong to no stream.
    if not (transport.own_socket and all(pings_within(s, proxy.idle_timeout) for s in stacks)):
        yield Timer("the gateway's `idle_timeout`", proxy.idle_timeout)
    if not transport.streams:  # a cap cuts a stream whatever its heartbeat is
        yield Timer("the gateway's `stream_cap`", proxy.stream_cap)
    if not all(map(keeps_nat_open, stacks)):
        yield Timer("`nat_idle`", network.nat_idle)
    if not transport.own_socket:
        yield from map(_read_timeout, stacks)


def _read_timeout(stack: Stack) -> Timer:
    return Timer(f"the read timeout of {stack.words}", stack.timeout)
