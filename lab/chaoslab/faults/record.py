"""A kind of fault (`FaultType`), and one fault of a scenario (`Fault`)."""

import math
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from random import Random
from typing import Any, Generic, Literal, Self, TypeVar

from chaoslab.config.times import AT_ONCE, Range
from chaoslab.faults import FAULT_MODULES
from chaoslab.interfaces import ControlledDevice, Device, System
from chaoslab.network.exposure import ExposureTracker
from chaoslab_reports.history.events import BY_HAND, FaultTraits

Anchor = Literal["tap", "accepted"]
_ROUND_TIMES = (0.0, 1.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0)


@dataclass(frozen=True)
class FaultOptions:
    """The keys that only one kind of fault takes. A kind that has any subclasses this.

    Each field has a default, and is `Annotated` with a type of value and its text for the manual.
    """

    def problem(self) -> str:
        """What is wrong with the keys together, if anything. It follows 'a "kind" fault'."""
        return ""

    def details(self) -> list[str]:
        """Phrases for the fault's description, such as "connections reset"."""
        return []

    def until(self) -> str:
        """What ends the fault besides `for`, if anything, as in "it has lost 1 answer"."""
        return ""

    def link_changes(self) -> dict[str, float]:
        """The keys of [network] that the fault overrides while it lasts."""
        return {}

    @classmethod
    def draw(cls, random: Random) -> Self:
        """Random values for `hunt`."""
        return cls()

    def plainer(self) -> Iterable[Self]:
        """Simpler values for `hunt` to try as it shrinks a case, the simplest first."""
        return [type(self)()]


def log_uniform(random: Random, low: float, high: float) -> float:
    """A draw that is even on a logarithmic scale, so that blips are as likely as long spells."""
    return round(math.exp(random.uniform(math.log(low), math.log(high))), 2)


def plainer_times(time: float) -> list[float]:
    """Times to try in its place: round ones first, then the same time with fewer digits."""
    if time in _ROUND_TIMES:
        return [other for other in _ROUND_TIMES if other < time]
    rounder = (round(time, digits) for digits in (0, 1, 2))
    return [*(t for t in _ROUND_TIMES if t <= max(10, 3 * time)), *rounder]


Victim = TypeVar("Victim", bound=Device | System)
Keys = TypeVar("Keys", bound=FaultOptions)


@dataclass(frozen=True)
class Component(Generic[Victim]):
    """What a fault hits. `Victim` is what its `inject` is given."""

    name: str
    is_shared: bool = False  # there is one for all devices
    needs_own_server: bool = False  # the lab cannot reach it on a target or behind the proxy


DEVICE = Component[Device]("device")
APP = Component[ControlledDevice]("app")  # behind the proxy, a person must do it: see `by_hand`
GATEWAY = Component[System]("gateway", is_shared=True)
SERVER = Component[System]("server", is_shared=True, needs_own_server=True)
WORKER = Component[System]("worker", is_shared=True, needs_own_server=True)


@dataclass(frozen=True)
class Injected:
    """What a fault says of itself once it has taken hold, for the history."""

    enacted_by: str
    cuts_off: bool = False  # no answer from the server can reach the device
    kills_worker: bool = False  # the steps under way are cut short


# Takes hold, yields once while it lasts, and then heals. An instant one has nothing to heal.
Injection = AsyncIterator[Injected]


@dataclass(frozen=True)
class Timing:
    """One way in which `safeguards` times a fault.

    In its workload, taps fall in the first 5 s, and a job takes 20 to 30 s. A submit leaves 200 ms
    after its tap, once TCP and TLS have shaken hands, and is answered 100 ms later.
    """

    meets: Literal["submit", "wait", "end"]
    description: str
    keys: Mapping[str, object]  # of its [[faults]] table


# In the first half of this the request is on its way, and in the second half the answer.
IN_FLIGHT = {"after": "tap", "at": "210ms..290ms"}
# From the tap and not from "accepted", which a `sync` app never learns before the end.
MID_JOB = {"after": "tap", "at": "5s..15s"}


@dataclass(frozen=True, kw_only=True)
class FaultType(Generic[Keys, Victim]):
    """All that the lab knows of one kind of fault."""

    name: str  # its `kind` in a file
    summary: str  # what happens, for the manual
    hits: Component[Victim]
    options: type[Keys]
    inject: Callable[[Keys, Victim, ExposureTracker], Injection]
    without_for: Literal["to the end", "back at once", "instant"] = "to the end"
    traits: FaultTraits = field(default_factory=FaultTraits)  # how the checker judges it
    stops_app: bool = False  # the app's code does not run meanwhile
    takes_app_away: bool = False  # the app cannot ask about its job meanwhile
    by_hand: str = ""  # for one that hits the APP: what a person must do behind the proxy
    assumption: tuple[str, str] | None = None  # a label and a text, for the report of its runs
    hunted: bool = True  # whether `hunt` draws it
    timings: tuple[Timing, ...] = ()

    @property
    def is_instant(self) -> bool:
        return self.without_for == "instant"

    @property
    def heals_itself(self) -> bool:
        return self.without_for == "back at once"


@cache
def fault_types() -> dict[str, FaultType[Any, Any]]:
    """Every kind of fault, by name."""
    records = [import_module(module).FAULT for module in FAULT_MODULES]
    by_name = {record.name: record for record in records}
    assert len(by_name) == len(records), "two faults have the same name"
    return by_name


_NO_OPTIONS = FaultOptions()


@dataclass(frozen=True)
class Fault:
    """One [[faults]] table. Building it directly checks nothing."""

    kind: str
    at: Range = AT_ONCE
    lasts: Range | None = None  # the file's `for`
    share: float = 1.0
    after: Anchor | None = None
    options: FaultOptions = _NO_OPTIONS  # if not given, the defaults of its kind

    def __post_init__(self) -> None:
        if self.options is _NO_OPTIONS:
            object.__setattr__(self, "options", self.type.options())

    @property
    def type(self) -> FaultType[Any, Any]:
        return fault_types()[self.kind]

    def inject(
        self, victim: Device | System, exposure: ExposureTracker
    ) -> AbstractAsyncContextManager[Injected]:
        if self.type.hits is APP and not isinstance(victim, ControlledDevice):
            return nullcontext(Injected(BY_HAND))
        return asynccontextmanager(self.type.inject)(self.options, victim, exposure)
