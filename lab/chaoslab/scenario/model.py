"""A scenario after it has been read and checked. Times are in seconds, shares from 0 to 1."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from chaoslab_clients.strategy import Strategy
from chaoslab_reports.expectations import Expectation

Engine = Literal["sim", "live"]
FaultKind = Literal[
    "network",
    "nat-drop",
    "handover",
    "offline",
    "lost-response",
    "suspend",
    "kill",
    "outage",
    "restart",
]


class Range(NamedTuple):
    """A value is drawn evenly from it. A single value has both ends alike."""

    low: float
    high: float


@dataclass(frozen=True)
class Devices:
    count: int = 100
    kind: Literal["web", "mobile", "mixed"] = "mixed"
    start: Range = Range(0.0, 0.0)
    operations: int = 1
    think: Range = Range(5.0, 5.0)
    overlap: bool = False  # count `think` from the last tap, not from its job's planned end
    tap_again_after: Range | None = None


@dataclass(frozen=True)
class Job:
    duration: Range = Range(5.0, 5.0)
    failure_rate: float = 0.0
    progress_events: int = 10


@dataclass(frozen=True)
class Server:
    heartbeat: float = 15.0
    long_poll_hold: float = 15.0


@dataclass(frozen=True)
class Network:
    rtt: float = 0.1
    loss: float = 0.0
    bandwidth: float | None = None  # bits a second, each way
    nat_idle: float | None = None
    tls: bool = True


@dataclass(frozen=True)
class Proxy:
    buffering: Literal["off", "nginx", "always"] = "off"
    websocket: bool = True
    idle_timeout: float | None = None
    capacity: int | None = None


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    at: Range = Range(0.0, 0.0)
    lasts: Range | None = None  # the file's `for`
    share: float = 1.0
    after: Literal["tap", "accepted"] | None = None
    rtt: float | None = None
    loss: float | None = None
    bandwidth: float | None = None
    connections: Literal["silent", "reset", "kept"] = "silent"


@dataclass(frozen=True)
class Expect:
    """One metric of an [[expect]] table, and the runs that it applies to."""

    expectation: Expectation
    strategies: tuple[str, ...] = ()  # none means every one in the file's `compare`
    engine: Engine | None = None
    min_devices: int = 1


@dataclass(frozen=True)
class Scenario:
    name: str
    duration: float
    strategies: dict[str, Strategy]  # the built-in ones and the file's own
    compare: tuple[str, ...] = ("default", "long-poll", "websocket")
    description: str = ""
    patience: float = 60.0
    devices: Devices = field(default_factory=Devices)
    job: Job = field(default_factory=Job)
    server: Server = field(default_factory=Server)
    network: Network = field(default_factory=Network)
    proxy: Proxy = field(default_factory=Proxy)
    faults: tuple[Fault, ...] = ()
    expect: tuple[Expect, ...] = ()
    source: str = ""  # the file's text
    argument: str = ""  # how to name it on a command line
