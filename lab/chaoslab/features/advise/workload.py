"""A workload, and how it is read from the options as typed."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TypeVar, get_args

from chaoslab.config import values
from chaoslab.config.errors import Unexpected, located
from chaoslab.config.quantities import NUMBER, read_count, read_share, refuse_grouping, short_text
from chaoslab.config.spelling import find, pick
from chaoslab.config.stacks import browser_stack, http_version, mobile_stack
from chaoslab.config.times import Range
from chaoslab.errors import UsageError
from chaoslab.features.advise.rates import Rate, assumed_rates, read_gap, read_rates
from chaoslab.gateway.presets import EDGES
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.network.settings import Network
from chaoslab_clients.stacks import BROWSER_STACKS, MOBILE_STACKS, STACKS, HttpVersion, Stack
from chaoslab_reports.history.events import DeviceKind

LONGEST_JOB = 86_400.0
LONGEST_WAIT = 43_200.0
MOST_MESSAGES = 50  # a second
MOST_LOSS = 0.45  # the link was measured against real TCP up to here
LONGEST_RTT = 2.0

_USUAL_JOB = Range(20.0, 30.0)
_USUAL_PATIENCE, _USUAL_AWAY, _USUAL_PER_DAY = 60.0, 60.0, 10_000
_MOST_PER_DAY = 10**10
_rtt = values.seconds(0, LONGEST_RTT)
_PROXIES = ("plain", "nginx", "buffering", "no-websocket", *EDGES)
_KINDS: tuple[DeviceKind, ...] = ("web", "mobile")
_APPS = 'web, mobile, mixed, or a mix such as "70% mobile"'

Value = TypeVar("Value")


@dataclass(frozen=True)
class NetworkPreset:
    """A named network. Every figure here is an assumption, and is printed as one."""

    link: Network
    nat_drop_every: float
    handover_every: float
    lost_responses: float  # the share of submits
    cellular: bool = False

    def rates(self, kind: DeviceKind) -> list[Rate]:
        return assumed_rates(
            kind,
            nat_drop_every=self.nat_drop_every,
            handover_every=self.handover_every,
            lost_responses=self.lost_responses,
        )


PRESETS = {
    "broadband": NetworkPreset(Network(rtt=0.03), 4 * 3600.0, 8 * 3600.0, 0.0005),
    "wifi": NetworkPreset(Network(rtt=0.05, loss=0.005), 2 * 3600.0, 2 * 3600.0, 0.001),
    "cellular": NetworkPreset(
        Network(rtt=0.1, loss=0.01, bandwidth=10e6, nat_idle=300.0), 1200.0, 600.0, 0.002, True
    ),
    "bad-cellular": NetworkPreset(
        Network(rtt=0.3, loss=0.1, bandwidth=1e6, nat_idle=300.0), 240.0, 120.0, 0.01, True
    ),
}
_USUAL_NETWORKS: dict[DeviceKind, str] = {"web": "broadband", "mobile": "cellular"}

_OTHER_NAMES = {
    **dict.fromkeys(("wired", "ethernet"), "broadband"),
    "wi-fi": "wifi",
    **dict.fromkeys(("mobile", "4g", "lte"), "cellular"),
    **dict.fromkeys(("bad-mobile", "poor-mobile", "poor-cellular"), "bad-cellular"),
}


@dataclass(frozen=True)
class WorkloadOptions:
    """The options as typed, by their names. None is one that was left out."""

    job: str | None = None
    patience: str | None = None
    messages: str | None = None
    direction: str | None = None
    progress: str | None = None
    steps: str | None = None
    waits: str | None = None
    proxy: Sequence[str] = ()
    idle_timeout: str | None = None
    network: str | None = None
    rtt: str | None = None
    loss: str | None = None
    app: str | None = None
    http: str | None = None
    mobile: str | None = None
    browser: str | None = None
    background: str | None = None
    away: str | None = None
    per_day: str | None = None
    rate: Sequence[str] = ()

    def command(self) -> str:
        return shlex.join(["chaoslab", "advise", *self._words()])

    def _words(self) -> Iterator[str]:
        for name in (each.name for each in fields(self)):
            given = getattr(self, name)
            for value in [given] if isinstance(given, str) else given or ():
                yield from (_option(name), " ".join(value.split()))


@dataclass(frozen=True)
class Workload:
    """What the user's app and its jobs are like, and what lies between them."""

    job: Range  # as it is simulated: a single length is spread
    typed_job: Range
    patience: float
    down_every: float | None  # seconds between the job's messages
    up_every: float | None  # and between the person's
    progress: int | None  # events in a job; None if the user did not say
    steps: int
    waits: bool
    proxy: GatewaySettings
    network_name: str
    link: Network
    mix: Mapping[DeviceKind, float]  # the share of operations, for each kind that has any
    protocols: tuple[HttpVersion, ...]
    mobile: str | None  # the stacks; None if the user did not say
    browser: str | None
    away: float  # how long an app stays in the background
    per_day: int
    rates: tuple[Rate, ...]
    assumed: frozenset[str]  # the options that were left out, and "mix" if no shares were given

    def stacks_of(self, kind: DeviceKind) -> list[Stack]:
        """The one that was named or is usual, and for a page any browser. The usual is first."""
        named = self.browser if kind == "web" else self.mobile
        usual = BROWSER_STACKS if kind == "web" else MOBILE_STACKS[:1]
        return [STACKS[name] for name in ([named] if named else usual)]

    @property
    def possible_stacks(self) -> list[Stack]:
        return [stack for kind in self.mix for stack in self.stacks_of(kind)]

    def network_on(self, http: HttpVersion) -> Network:
        return replace(self.link, http=http)

    def rates_of(self, kind: DeviceKind) -> list[Rate]:
        """Those of the faults that happen to that kind of device."""
        return [rate for rate in self.rates if rate.kind == kind and rate.happens]

    @property
    def message_every(self) -> float | None:
        return self.down_every or self.up_every


def read_workload(typed: WorkloadOptions) -> Workload:
    """Reads the options into a Workload. Raises a UsageError that names the option at fault."""

    def read(name: str, reader: Callable[[object], Value], usual: Value) -> Value:
        with located(_option(name)):
            return usual if (value := getattr(typed, name)) is None else reader(value)

    job = read("job", _job, _USUAL_JOB)
    every: float | None = read("messages", _message_gap, None)
    direction = read("direction", _word(("down", "up", "both"), {"two-way": "both"}), "down")
    mobile: str | None = read("mobile", mobile_stack, None)
    browser: str | None = read("browser", browser_stack, None)
    network = read("network", _word(tuple(PRESETS), _OTHER_NAMES), "")
    named = [kind for kind, stack in zip(_KINDS, (browser, mobile), strict=True) if stack]
    implied = named or [_KINDS[bool(network and PRESETS[network].cellular)]]
    mix = read("app", _mix, {kind: 1 / len(implied) for kind in implied})
    waits = read("waits", _yes_or_no, True)
    rates = _rates(typed, list(mix), network, waits=waits)
    network = network or _USUAL_NETWORKS["mobile" if "mobile" in mix else "web"]
    left_out = {each.name for each in fields(typed) if getattr(typed, each.name) is None}
    link = PRESETS[network].link
    proxy = read("proxy", lambda _: _proxy(typed.proxy), GatewaySettings())
    workload = Workload(
        job=_spread(job),
        typed_job=job,
        patience=read("patience", values.seconds(1, 3600), _USUAL_PATIENCE),
        down_every=None if direction == "up" else every,
        up_every=None if direction == "down" else every,
        progress=read("progress", values.count(0, 100), None),
        steps=read("steps", values.count(1, 10_000), 1),
        waits=waits,
        proxy=replace(proxy, idle_timeout=read("idle_timeout", _idle_timeout, proxy.idle_timeout)),
        network_name=network,
        link=replace(link, rtt=read("rtt", _rtt, link.rtt), loss=read("loss", _loss, link.loss)),
        mix=mix,
        protocols=read("http", lambda value: (http_version(value),), get_args(HttpVersion)),
        mobile=mobile,
        browser=browser,
        away=read("away", values.seconds(1, 3600), _USUAL_AWAY),
        per_day=read("per_day", _per_day, _USUAL_PER_DAY),
        rates=rates,
        assumed=frozenset(
            left_out | ({"mix"} if len(mix) > 1 and not _has_shares(typed) else set())
        ),
    )
    _check(workload, typed)
    return workload


def _check(workload: Workload, typed: WorkloadOptions) -> None:
    """Refuses an option that could have no effect, since it would seem to have been tested."""
    every = workload.message_every
    for kind, option in zip(_KINDS, ("browser", "mobile"), strict=True):
        if kind not in workload.mix and getattr(typed, option) is not None:
            raise UsageError(f"--{option}: no device is {kind}. Drop it, or give --app mixed.")
    if typed.away and not any(r.happens for r in workload.rates if r.fault == "background"):
        raise UsageError("--away: no app goes to the background while a person waits. Drop it.")
    if workload.waits and workload.typed_job.high > LONGEST_WAIT:
        raise UsageError("--job: expected at most 12 h while a person waits. Add --waits no.")
    if typed.direction is not None and not every:
        raise UsageError("--direction: it needs a rate. Add one, such as --messages 2/s.")
    if not workload.waits and (every or workload.progress):
        option = "--messages" if every else "--progress"
        raise UsageError(
            f"{option}: with --waits no, nobody is there for them. Drop one of the two."
        )
    if every and workload.progress:
        raise UsageError("--progress: with --messages, the job sends no other events. Drop it.")
    if every and workload.typed_job.high < 2 * every:
        raise UsageError(
            "--messages: expected at least two in the longest job. Raise the rate or --job, "
            "or leave the option out."
        )


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _word(words: Sequence[str], others: Mapping[str, str]) -> Callable[[object], str]:
    return lambda value: others[w] if (w := find(str(value), others)) else pick(value, words)


def _yes_or_no(value: object) -> bool:
    if (on := values.switch(value)) is None:
        raise Unexpected(value, "yes or no")
    return on


def _job(value: object) -> Range:
    job = values.time_range(value)
    if not 0.001 <= job.high <= LONGEST_JOB:
        raise Unexpected(value, "a job of 1 ms to 24 h")
    return job


def _spread(job: Range) -> Range:
    """A job of exactly 30 s would end just as a 5 s poll asks, every time."""
    return job if job.low < job.high else Range(round(job.low * 0.9, 4), round(job.low * 1.1, 4))


def _message_gap(value: object) -> float:
    if (gap := read_gap(value)) < 1 / MOST_MESSAGES:
        raise Unexpected(value, f"at most {MOST_MESSAGES} a second")
    return gap


def _mix(value: object) -> dict[DeviceKind, float]:
    """The share of each kind of device, from such as "web", "mixed" or "70% mobile"."""
    text = short_text(value).lower().replace("browser", "web")
    if find(text, ("mixed", "mix", "both")):
        text = "web mobile"
    words = re.findall(r"\d+(?:[.,]\d+)? ?%|[^\s,+=:/]+", text)
    kinds = [kind for word in words for kind in _KINDS if word == kind]
    shares = [read_share(word) for word in words if word.endswith("%")]
    unread = len(words) - len(kinds) - len(shares) - words.count("and")
    if unread or not kinds or len({*kinds}) < len(kinds) or len(shares) not in (0, len(kinds)):
        raise Unexpected(value, _APPS)
    mix = dict(zip(kinds, shares or [1 / len(kinds)] * len(kinds), strict=True))
    if len(kinds) > 1 and abs(sum(mix.values()) - 1) > 1e-9:
        raise Unexpected(value, "shares that add up to 100%")
    rest = round(1 - sum(mix.values()), 9)
    return {kind: share for kind in _KINDS if (share := mix.get(kind, rest))}


def _has_shares(typed: WorkloadOptions) -> bool:
    return "%" in (typed.app or "")


def _rates(
    typed: WorkloadOptions, kinds: list[DeviceKind], network: str, *, waits: bool
) -> tuple[Rate, ...]:
    """Each fault's rate on each kind of device. With no network named, each has its usual one."""
    with located("--rate"):
        given = read_rates(typed.rate, kinds)
    if typed.background is not None:
        if any(rate.fault == "background" for rate in given):
            raise UsageError("--background: --rate gives that too. Drop one of the two.")
        with located("--background"):
            given += read_rates([f"background={typed.background}"], kinds)
    if not waits and any(rate.fault == "background" for rate in given):
        option = "--rate" if typed.background is None else "--background"
        raise UsageError(f"{option}: with --waits no, every app leaves. Drop one of the two.")
    usual = (rate for k in kinds for rate in PRESETS[network or _USUAL_NETWORKS[k]].rates(k))
    rates = {(rate.fault, rate.kind): rate for rate in (*usual, *given)}
    return tuple(rate for rate in rates.values() if waits or rate.fault != "background")


def _per_day(value: object) -> int:
    if not (short := re.fullmatch(rf"({NUMBER}) ?([km])", short_text(value).lower())):
        return read_count(value, 1, _MOST_PER_DAY)
    refuse_grouping(value)
    if not 1 <= (count := float(short[1]) * {"k": 1e3, "m": 1e6}[short[2]]) <= _MOST_PER_DAY:
        raise Unexpected(value, f"from 1 to {_MOST_PER_DAY:,}")
    return round(count)


def _proxy(given: Sequence[str]) -> GatewaySettings:
    read = _word(_PROXIES, {"none": "plain", "no-ws": "no-websocket"})
    words = {read(word) for each in given for word in re.split("[,+]", each)}
    if "plain" in words and len(words) > 1:
        raise Unexpected(", ".join(given), '"plain" alone, or the others without it')
    if len(edges := words & EDGES.keys()) > 1:
        raise Unexpected(", ".join(given), "one product. Name the one with the shortest timeout")
    edge = GatewaySettings.of(*edges)
    buffers = "buffering" in words or edge.buffering == "always"
    return replace(
        edge,
        buffering="always" if buffers else "nginx" if "nginx" in words else "off",
        websocket=edge.websocket and "no-websocket" not in words,
    )


def _idle_timeout(value: object) -> float | None:
    if values.switch(value) is False:
        return None
    if (timeout := values.time(value)) < 1:
        raise Unexpected(value, 'at least 1 s, or "off"')
    return timeout


def _loss(value: object) -> float:
    if (loss := read_share(value)) > MOST_LOSS:
        raise Unexpected(value, f"at most {MOST_LOSS:.0%}, as far as the link model was checked")
    return loss
