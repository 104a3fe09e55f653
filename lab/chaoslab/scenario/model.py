"""A scenario after it has been read and checked. Times are in seconds, shares from 0 to 1.

A field's annotation says how the file's key is read, and what it means. Building a class directly
checks nothing.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Literal

from chaoslab.config import limits, values
from chaoslab.config.errors import Unexpected
from chaoslab.config.quantities import read_count
from chaoslab.config.spelling import fold
from chaoslab.config.stacks import browser_stack, http_version, mobile_stack
from chaoslab.config.times import AT_ONCE, Range
from chaoslab.config.values import (
    Flag,
    Interval,
    IntervalOrOff,
    Share,
    Time,
    TimeRange,
    ValueType,
    one_of,
    or_off,
)
from chaoslab.faults.record import Fault
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.network.settings import Network, Radio
from chaoslab.scenario.client import ClientModule
from chaoslab_clients.stacks import BROWSER_STACKS, MOBILE_STACKS, STACKS, HttpVersion, Stack
from chaoslab_clients.strategy import Strategy
from chaoslab_reports.history.events import DeviceKind, Expectation, SweepPoint, SweptKey
from chaoslab_server.backends import BACKENDS, BackendName
from chaoslab_server.backends.record import DEFAULT_TIMEOUT, TIMEOUT_RANGE, Backend
from chaoslab_server.default_backend import POOL
from chaoslab_server.model import Poison, StepName

Engine = Literal["sim", "live"]
DeviceMix = Literal["web", "mobile", "mixed"]
Runner = Literal["pool", "provider"]

# The keys that an option of the same name can replace, each with its table.
STACK_KEYS = {"http": "network", "mobile": "devices", "browser": "devices"}

_FIVE_SECONDS = Range(5.0, 5.0)
DeviceCount = Annotated[int, values.count(1, limits.DEVICES)]


def _read_steps(value: object) -> int:
    with suppress(Unexpected):
        if (number := read_count(value, 1, 3)) != 2:
            return number
    raise Unexpected(value, "1, or 3 for reserve, charge and ship")


def _read_timeout(value: object) -> float | None:
    return None if isinstance(value, str) and fold(value) == "auto" else values.interval(value)


@dataclass(frozen=True)
class DeviceSettings:
    """[devices]: how many there are, and when their people tap."""

    count: Annotated[DeviceCount, "How many devices there are"] = 100
    kind: Annotated[
        DeviceMix, one_of(DeviceMix), "`web`, `mobile`, or `mixed` for half of each"
    ] = "mixed"
    mobile: Annotated[str, mobile_stack, "The mobile stack: `react-native` or `okhttp`"] = (
        MOBILE_STACKS[0]
    )
    browser: Annotated[str, browser_stack, "The web stack: `chromium` or `firefox`"] = (
        BROWSER_STACKS[0]
    )
    start: Annotated[TimeRange, "When the first tap comes (a range)"] = AT_ONCE
    operations: Annotated[int, values.count(1, limits.OPERATIONS), "Operations per device"] = 1
    think: Annotated[TimeRange, "The pause from a job's planned end to the next tap (a range)"] = (
        _FIVE_SECONDS
    )
    overlap: Annotated[Flag, "Count `think` from the previous tap, so that jobs overlap"] = False
    tap_again_after: Annotated[
        Range | None, or_off(values.time_range), "When an impatient second tap comes (a range)"
    ] = None

    def kinds(self) -> tuple[DeviceKind, ...]:
        """The kind of each device, by its index."""
        cycle: tuple[DeviceKind, ...] = ("web", "mobile") if self.kind == "mixed" else (self.kind,)
        return tuple(cycle[index % len(cycle)] for index in range(self.count))

    def stack_of(self, kind: DeviceKind) -> Stack:
        return STACKS[self.browser if kind == "web" else self.mobile]

    def stacks(self) -> dict[DeviceKind, Stack]:
        """The stack of each kind of device that there is."""
        return {kind: self.stack_of(kind) for kind in dict.fromkeys(self.kinds())}


@dataclass(frozen=True)
class JobSettings:
    """[job]: the work that each operation asks for."""

    duration: Annotated[TimeRange, "How long a job takes (a range)"] = _FIVE_SECONDS
    failure_rate: Annotated[Share, "The share of jobs that fail"] = 0.0
    progress_events: Annotated[
        int, values.count(0, limits.PROGRESS_EVENTS), "Progress events per job"
    ] = 10
    progress_every: Annotated[
        IntervalOrOff, "The time between progress events, in place of their number"
    ] = None
    upload: Annotated[
        int | None, or_off(values.size(limits.UPLOAD_BYTES)), "The size of a file in each submit"
    ] = None
    poison_rate: Annotated[Share, "The share of jobs that go wrong in every attempt"] = 0.0
    poison: Annotated[Poison, one_of(Poison), "How they go wrong: `crash` or `hang`"] = "crash"
    run_by: Annotated[
        Runner,
        one_of(Runner),
        "`pool`, or `provider` for an outside service that reports by webhook",
    ] = "pool"
    steps: Annotated[
        int,
        ValueType(_read_steps),
        "`1`, or `3` for `reserve`, `charge` and `ship`, which are undone on failure",
    ] = 1
    fail_step: Annotated[StepName, one_of(StepName), "The step at which jobs fail"] = "ship"

    def events_in(self, duration: float) -> int:
        """How many progress events a job of that length has."""
        if self.progress_every is None:
            return self.progress_events
        return max(0, round(duration / self.progress_every) - 1)


@dataclass(frozen=True)
class MessageSettings:
    """[messages]: what the person sends to a running job."""

    every: Annotated[
        IntervalOrOff,
        "The mean time between the person's messages to the job. Setting it makes the run "
        "two-way, so that every progress event must arrive too",
    ] = None
    size: Annotated[int, values.size(limits.MESSAGE_BYTES), "The size of a message"] = 100


@dataclass(frozen=True)
class ServerSettings:
    """[server]: the reference server's timers and workers."""

    heartbeat: Annotated[Interval, "The time between heartbeats on a stream"] = 15.0
    long_poll_hold: Annotated[Interval, "How long a long poll is held without news"] = 15.0
    key_lifetime: Annotated[Interval, "How long an idempotency key is kept"] = 86400.0
    concurrency: Annotated[
        int | None,
        or_off(values.count(1, limits.OPERATIONS)),
        "How many jobs run at once. `false` is unlimited on the pool, and 100 elsewhere",
    ] = None
    attempts: Annotated[
        int, values.count(1, limits.ATTEMPTS), "Tries at a step before the job fails"
    ] = 3
    attempt_timeout: Annotated[
        float | None,
        ValueType(_read_timeout, "seconds"),
        "How long a try may take. `auto` is the step's duration plus a minute",
    ] = None
    workers: Annotated[
        str, one_of(BackendName), "The back end. All but `pool` need the `live` engine"
    ] = POOL
    worker_timeout: Annotated[
        float,
        values.seconds(*TIMEOUT_RANGE),
        "The silence after which a worker's steps go to another",
    ] = DEFAULT_TIMEOUT

    @property
    def backend(self) -> Backend:
        return BACKENDS[self.workers]


@dataclass(frozen=True)
class ProviderSettings:
    """[provider]: an outside service that does the jobs, and reports on them by webhook."""

    delay: Annotated[
        TimeRange, "The time from an event to its webhook (a range). A wide range reorders them"
    ] = AT_ONCE
    timeout: Annotated[Interval, "How long the provider waits for an answer"] = 15.0
    repeat_rate: Annotated[Share, "The share of webhooks that are delivered twice"] = 0.0
    forgery_rate: Annotated[Share, "The share of jobs that get a forged webhook"] = 0.0
    work: Annotated[Time, "How long the server takes to act on a job's end"] = 0.0


@dataclass(frozen=True)
class Expect:
    """One metric of an [[expect]] table, and the runs that it applies to."""

    expectation: Expectation
    strategies: tuple[str, ...] = ()  # none means whichever runs
    engine: Annotated[Engine | None, one_of(Engine), "Only runs on `sim`, or on `live`"] = None
    min_devices: Annotated[DeviceCount, "Only runs with at least this many devices"] = 1
    http: Annotated[HttpVersion | None, http_version, "Only runs with this protocol"] = None
    mobile: Annotated[str | None, mobile_stack, "Only runs with this stack"] = None
    browser: Annotated[str | None, browser_stack, "Only runs with this stack"] = None

    def is_for_stacks_of(self, scenario: "Scenario") -> bool:
        """Whether the scenario has any protocol and stacks that it names."""
        return all(getattr(self, key) in (None, name) for key, name in scenario.stack_keys.items())

    def unmet_by(self, scenario: "Scenario", engine: Engine) -> dict[str, str | int]:
        """The keys that keep it from applying to a run, with their values."""
        unmet: dict[str, str | int] = {
            key: wanted
            for key, actual in {**scenario.stack_keys, "engine": engine}.items()
            if (wanted := getattr(self, key)) not in (None, actual)
        }
        if scenario.devices.count < self.min_devices:
            unmet["min_devices"] = self.min_devices
        return unmet


@dataclass(frozen=True)
class Scenario:
    """A whole scenario file, or one point of its sweep."""

    name: str
    duration: Annotated[Interval, "How long the run lasts. It is the only required key"]
    strategies: Mapping[str, Strategy | ClientModule]  # built in, presets and the file's own
    compare: tuple[str, ...] = ("default", "long-poll", "websocket")
    description: Annotated[
        str, values.text(limits.DESCRIPTION_LENGTH), "Text for lists and reports"
    ] = ""
    patience: Annotated[Interval, "How long a person waits for a result that exists"] = 60.0
    patience_after_faults: Annotated[
        Flag, "Start `patience` only when the last fault has healed"
    ] = False
    uptime: Annotated[
        float,
        values.seconds(0, limits.LONGEST_TIME),
        "How long a target's `app` has been up at 0 s",
    ] = 0.0
    devices: DeviceSettings = field(default_factory=DeviceSettings)
    job: JobSettings = field(default_factory=JobSettings)
    messages: MessageSettings = field(default_factory=MessageSettings)
    server: ServerSettings = field(default_factory=ServerSettings)
    provider: ProviderSettings = field(default_factory=ProviderSettings)
    network: Network = field(default_factory=Network)
    proxy: GatewaySettings = field(default_factory=GatewaySettings)
    radio: Radio = field(default_factory=Radio)
    faults: tuple[Fault, ...] = ()
    server_flaws: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by strategy
    # The strategies that the file defines, and the library's preset that any strategy comes from.
    own_strategies: tuple[str, ...] = field(default=(), compare=False)
    libraries: dict[str, str] = field(default_factory=dict, compare=False)
    expect: tuple[Expect, ...] = ()
    # The keys that its tables do not leave to their defaults, folded. Ask `states`.
    stated: frozenset[str] = field(default=frozenset(), compare=False)
    source: str = ""  # the file's text
    argument: str = ""  # how to name it on a command line
    replaced: tuple[str, ...] = ()  # those of STACK_KEYS that options gave, in place of the file
    points: tuple["Scenario", ...] = ()  # of a sweep: these are run, and not the scenario itself
    point: SweepPoint | None = None  # where this is one of them

    @property
    def file_name(self) -> str:
        """The name without the point."""
        return self.point.sweep if self.point else self.name

    @property
    def origin(self) -> str:
        """How a message names it."""
        return self.argument or self.file_name

    @property
    def asked_http(self) -> HttpVersion | None:
        """The protocol, if the file or an option names one."""
        return self.network.http if self.states("network.http") else None

    @property
    def swept_keys(self) -> tuple[SweptKey, ...]:
        return self.point.keys if self.point else ()

    def states(self, key: str) -> bool:
        """Whether the file or an option gives a key, such as "network.http", at any value."""
        return fold(key) in self.stated or any(key == f"{STACK_KEYS[k]}.{k}" for k in self.replaced)

    @property
    def stack_keys(self) -> dict[str, str]:
        """The value of each of STACK_KEYS."""
        return {key: getattr(getattr(self, table), key) for key, table in STACK_KEYS.items()}

    @property
    def keeps_ledger(self) -> bool:
        """Whether jobs' steps are recorded. It lengthens the history, so only where they matter."""
        needed = any(fault.type.traits.must_cut_step for fault in self.faults)
        return needed or self.job.steps > 1 or not self.server.backend.embedded

    @property
    def draws_shared_fault(self) -> bool:
        """Whether one draw of the seed times a fault for all the devices at once."""
        shared = [fault for fault in self.faults if fault.type.hits.is_shared]
        return any(span and span.low < span.high for f in shared for span in (f.at, f.lasts))
