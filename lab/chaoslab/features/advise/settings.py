"""A candidate's settings, the values that each may take, and how a scenario file spells them."""

import math
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec.structs import replace

from chaoslab.config.times import write_time
from chaoslab.features.advise.workload import Workload
from chaoslab.plan.timers import timer_conflicts
from chaoslab.scenario.model import DeviceSettings, Scenario, ServerSettings
from chaoslab.scenario.schema import KEYS, STRATEGY
from chaoslab.scenario.write import write_table
from chaoslab_clients.backoff import BackoffPolicy, Jitter
from chaoslab_clients.follower import Transport
from chaoslab_clients.stacks import HttpVersion, Stack
from chaoslab_clients.strategy import Strategy
from chaoslab_clients.transports import TRANSPORTS
from chaoslab_clients.transports.long_poll import SHORTEST_HOLD_S

Timer = Literal["backoff_cap", "request_timeout", "watchdog", "ping"]

# Each timer's values, the loosest first. A watchdog outlasts two of its heartbeats.
_WATCHDOGS = {25.0: 60.0, 15.0: 35.0, 10.0: 25.0, 6.0: 15.0, 4.0: 10.0, 3.0: 7.0, 2.0: 5.0}
_REQUEST_TIMEOUTS = (10.0, 7.0, 5.0, 3.0, 2.0)
_BACKOFF_CAPS = (30.0, 15.0, 10.0, 7.0)  # any lower, and chance makes a storm of an outage
_PINGS = (10.0, 5.0, 2.0, 1.0)
LOOSEST_HEARTBEAT = max(_WATCHDOGS)
_HEARTBEAT_ROOM = 1.5  # whatever cuts a quiet stream must outlast this many heartbeats
_LONGEST_HELD_S = 60.0


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """A transport, a protocol and timers, in seconds. Every safeguard not named here is on."""

    transport: str
    fallback: str | None = None
    http: HttpVersion
    heartbeat: float | None = None  # also a long poll's hold; None if nothing subscribes
    watchdog: float | None = None
    request_timeout: float = 10.0
    ping: float | None = None
    backoff_cap: float = BackoffPolicy.cap
    fresh_connection: bool = True

    @property
    def record(self) -> Transport:
        return TRANSPORTS[self.transport]

    @property
    def transport_words(self) -> str:
        """Such as "SSE", "long polling" or "sync"."""

        def words(each: Transport) -> str:
            return each.words if len(each.words.split()) <= 2 else each.name

        return ", else ".join(map(words, self.strategy().transports))

    @property
    def words(self) -> str:
        how = "beside" if self.record.own_socket and self.http == "2" else "over"
        return f"{self.transport_words} {how} HTTP/{self.http}"

    def strategy(self, jitter: Jitter = "full") -> Strategy:
        backoff = BackoffPolicy(cap=self.backoff_cap, jitter=jitter)
        return Strategy(**self._strategy_keys(), backoff=backoff)  # type: ignore[arg-type]

    def server(self) -> ServerSettings:
        beat = self.heartbeat or ServerSettings.heartbeat
        return ServerSettings(heartbeat=beat, long_poll_hold=beat)

    def strategy_table(self, name: str) -> str:
        cap, first = (f"{each:g}s" for each in (self.backoff_cap, BackoffPolicy.first))
        keys = self._strategy_keys() | {"backoff": {"first": first, "cap": cap, "jitter": "full"}}
        return write_table(f"[strategies.{name}]", keys, KEYS[STRATEGY])

    def to_paste(self, name: str) -> str:
        """The tables of a scenario file that hold these settings."""
        used = (each for each in self.strategy().transports if each.subscribes)
        beats = {"heartbeat" if t.streams else "long_poll_hold": self.heartbeat for t in used}
        tables = [write_table("[network]", {"http": self.http})]
        tables += [write_table("[server]", beats, KEYS["[server]"])] * bool(beats)
        return "\n".join([*tables, self.strategy_table(name)])

    def _strategy_keys(self) -> dict[str, object]:
        keys: dict[str, object] = {"transport": self.transport}
        keys |= {"fallback": self.fallback} if self.fallback else {}
        keys |= {"watchdog": self.watchdog} if self.watchdog else {}
        rest = ("request_timeout", "ping", "fresh_connection")
        return keys | {key: getattr(self, key) for key in rest}


def devices_on(*stacks: Stack, count: int = 1) -> DeviceSettings:
    """Devices that take turns on a browser's stack, a native one, or one of each."""
    browser = next((each.name for each in stacks if each.browser), DeviceSettings.browser)
    mobile = next((each.name for each in stacks if not each.browser), DeviceSettings.mobile)
    if len(stacks) > 1:
        return DeviceSettings(count, "mixed", mobile, browser)
    return DeviceSettings(count, "web" if stacks[0].browser else "mobile", mobile, browser)


def candidates(workload: Workload, http: HttpVersion) -> tuple[list[Settings], dict[str, str]]:
    """Each transport that can serve, at its loosest timers; and the others, each with why not."""
    bare = [Settings(transport=name, http=http) for name in TRANSPORTS]
    if workload.proxy.buffering == "always":  # anywhere else it never falls back
        bare.append(Settings(transport="sse", fallback="long-poll", http=http))
    able, left_out = [], {}
    for each in (each for each in bare if each.record.waits or not workload.waits):
        if why := _obstacle(workload, each):
            left_out[each.transport_words] = why
            continue
        for timer in ("backoff_cap", "request_timeout", "watchdog"):
            each = next(values_of(timer, workload, each), each)
        able.append(each)
    return able, left_out


def values_of(timer: Timer, workload: Workload, settings: Settings) -> Iterator[Settings]:
    """The settings with each value that the timer may take, the loosest first."""
    match timer:
        case "backoff_cap":
            yield from (replace(settings, backoff_cap=cap) for cap in _BACKOFF_CAPS)
        case "request_timeout":
            for timeout in _request_timeouts(workload, settings):
                yield replace(settings, request_timeout=timeout)
        case "watchdog":
            for beat in _heartbeats(workload, settings):
                least = float(math.ceil(beat + _first_answer_s(workload)))
                yield replace(
                    settings, heartbeat=beat, watchdog=max(_WATCHDOGS.get(beat, 5.0), least)
                )
        case "ping":
            native = any(stack.sets_pings for stack in workload.possible_stacks)
            if native and (settings.http == "2" or settings.record.own_socket):
                in_time = (ping for ping in _PINGS if ping >= _first_answer_s(workload))
                yield from (replace(settings, ping=ping) for ping in in_time)


def _first_answer_s(workload: Workload) -> float:
    """How long a healthy request may take: handshakes, its answer and a lost packet or two."""
    loss = workload.link.loss
    return 4 * workload.link.rtt + (3.0 if loss > 0.02 else 1.0 if loss else 0.5)


def _request_timeouts(workload: Workload, settings: Settings) -> list[float]:
    least = _first_answer_s(workload)
    timeouts = [each for each in _REQUEST_TIMEOUTS if each >= least] or [math.ceil(least)]
    if settings.record.holds_submit:
        timeouts = [math.ceil(workload.job.high) + each for each in timeouts]
    # Past a stack's own read timeout, a longer one would never be reached.
    most = min(stack.timeout or math.inf for stack in workload.possible_stacks)
    return list(dict.fromkeys(float(min(each, most)) for each in timeouts))


def _heartbeats(workload: Workload, settings: Settings) -> list[float]:
    """Those that come in good time for the proxy, the NAT and each stack's read timeout."""
    transports = settings.strategy().transports
    if not settings.record.subscribes:
        return []

    def is_in_time(beat: float) -> bool:
        late = replace(settings, heartbeat=beat * _HEARTBEAT_ROOM, watchdog=math.inf, ping=None)
        return not conflicts(workload, replace(late, request_timeout=_REQUEST_TIMEOUTS[-1]))

    shortest = 0 if all(each.streams for each in transports) else SHORTEST_HOLD_S
    usual = [beat for beat in _WATCHDOGS if beat >= shortest and is_in_time(beat)]
    return usual or [beat for beat in (1.0, 0.5) if beat >= shortest and is_in_time(beat)][:1]


def conflicts(workload: Workload, settings: Settings) -> list[str]:
    """The timers that contradict each other, the proxy or any of the stacks."""
    scenarios = (
        Scenario(
            name="",
            duration=1.0,
            strategies={"": settings.strategy()},
            devices=devices_on(stack),
            server=settings.server(),
            network=workload.network_on(settings.http),
            proxy=workload.proxy,
        )
        for stack in workload.possible_stacks
    )
    found = (timer_conflicts(each, "", on_target=False) for each in scenarios)
    return [conflict.words(swept=False) for own in found for conflict in own]


def _obstacle(workload: Workload, settings: Settings) -> str | None:
    transport, proxy = settings.record, workload.proxy
    if transport.own_socket and not proxy.websocket:
        return "the proxy refuses it"
    if transport.subscribes and not _heartbeats(workload, settings):
        return "the proxy's idle timeout is too short to hold a poll"
    if transport.polls and not transport.holds_submit and workload.down_every:
        return "the status holds only the latest message, so it skips the others"
    if not transport.holds_submit:
        return None
    if not workload.waits:
        return "it needs the app to stay until the job ends"
    if workload.message_every:
        return "one held request carries no messages"
    limits = {
        "a held request is tried for": _LONGEST_HELD_S,
        "the proxy cuts a request after": min(
            proxy.idle_timeout or math.inf, proxy.stream_cap or math.inf
        ),
        **{f"{s.words} gives up after": s.timeout or math.inf for s in workload.possible_stacks},
    }
    what = min(limits, key=limits.__getitem__)
    if workload.job.high + _first_answer_s(workload) >= limits[what]:
        return f"{what} {write_time(limits[what])}, which the longest job may outlast"
    return None
