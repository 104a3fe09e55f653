"""A kind of fault (`FaultType`), and one fault of a scenario (`Fault`)."""

import math
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import MISSING, dataclass, fields
from functools import cache
from importlib import import_module
from random import Random
from typing import Any, Generic, Literal, Self, TypeVar, get_type_hints

from chaoslab.config.tables import keys_of
from chaoslab.config.times import AT_ONCE, Range
from chaoslab.config.write import changed_fields, write_value
from chaoslab.faults import FAULT_MODULES
from chaoslab.interfaces import ControlledDevice, Device, System
from chaoslab.network.exposure import ExposureTracker
from chaoslab_clients.registry import merged
from chaoslab_reports.history.events import BY_HAND, DeviceKind, ExposureRule, FaultTraits

Anchor = Literal["tap", "accepted"]
_ROUND_TIMES = (0.0, 1.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0)
_LONG_TIMES = tuple(60.0 * minutes for minutes in (20, 40, 90, 180, 420, 780))


@dataclass(frozen=True)
class FaultOptions:
    """The keys that only one kind of fault takes. A kind that has any subclasses this.

    Each field has a default, and is `Annotated` with a type of value and its text for the manual.
    """

    def problem(self) -> str:
        """What is wrong with the keys together, if anything. It follows 'a "kind" fault'."""
        return ""

    def details(self) -> list[str]:
        """Phrases for the fault's description. By default, the keys that were changed."""
        types, changed = keys_of(type(self)), changed_fields(self)
        return [f"{key} = {write_value(changed[key], types[key].unit)}" for key in changed]

    def until(self) -> str:
        """What ends the fault besides `for`, if anything, as in "it has lost 1 answer"."""
        return ""

    def own_time(self) -> float | None:
        """How long the fault lasts, if its kind's `without_for` is "its own time"."""
        return None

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
    """Times to try in place of one: round ones first, then the same with fewer digits."""
    if time in _ROUND_TIMES:
        return [other for other in _ROUND_TIMES if other < time]
    if time > _LONG_TIMES[0]:
        return [1.0, _ROUND_TIMES[-1], *(other for other in _LONG_TIMES if other < time)]
    rounder = (round(time, digits) for digits in (0, 1, 2, 3))
    return [*(t for t in _ROUND_TIMES if t <= max(10, 3 * time)), *rounder]


Victim = TypeVar("Victim", bound=Device | System)
Keys = TypeVar("Keys", bound=FaultOptions)


@dataclass(frozen=True)
class Component(Generic[Victim]):
    """What a fault hits. `Victim` is what its `inject` is given."""

    name: str
    rules: tuple[ExposureRule, ...]  # those that can tell whether a fault on it had an effect
    is_shared: bool = False  # there is one for all devices
    needs_own_server: bool = False  # the lab cannot reach it on a target or behind the proxy


DEVICE = Component[Device]("device", ("waiting", "touched"))
APP = Component[ControlledDevice]("app", ("waiting", "touched"))
GATEWAY = Component[System]("gateway", ("refused", "touched"), is_shared=True)
SERVER = Component[System]("server", ("server", "refused"), is_shared=True, needs_own_server=True)
# Of a target's `app`, which the lab runs step by step.
SERVER_CODE = Component[System]("server", ("waiting",), is_shared=True, needs_own_server=True)
WORKER = Component[System]("worker", ("server",), is_shared=True, needs_own_server=True)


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
    variant: str = ""  # in its name, to tell it from another that meets the same moment
    job: str = ""  # one length for every job, for a fault that aims at a job's last seconds
    needs_long_response: bool = False  # so it cannot meet a transport that only asks the status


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
    traits: FaultTraits  # how the checker judges it
    without_for: Literal["to the end", "back at once", "instant", "its own time"] = "to the end"
    web_only: bool = False  # it never hits a mobile device
    stops_app: bool = False  # the app's code does not run meanwhile
    hides_app: bool = False  # the app's code runs meanwhile, but nobody is looking
    takes_app_away: bool = False  # the app cannot ask about its job meanwhile
    by_hand: str = ""  # for one that hits the APP: what a person must do behind the proxy
    assumption: tuple[str, str] | None = None  # a label and a text, for the report of its runs
    hunted: bool = True  # whether `hunt` draws it
    timings: tuple[Timing, ...] = ()

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise ValueError(f'The fault "{self.name}" {problem}.')

    def _problem(self) -> str:
        if self.traits.exposure not in self.hits.rules:
            return f"hits the {self.hits.name}, so its rule of exposure is one of {self.hits.rules}"
        if bool(self.by_hand) != (self.hits is APP):
            return "needs `by_hand` if it hits the APP, and only then"
        if (self.without_for == "its own time") == (self.options.own_time is FaultOptions.own_time):
            return 'needs `own_time` on its options if it lasts "its own time", and only then'
        if "__dataclass_fields__" not in vars(self.options):
            return "needs @dataclass(frozen=True) on its options"
        hints = get_type_hints(self.options, include_extras=True)
        for key in fields(self.options):
            if key.name in (taken.name for taken in fields(Fault)):
                return f"has a key `{key.name}`, and that name is taken"
            if key.default is MISSING or len(getattr(hints[key.name], "__metadata__", ())) != 2:
                return f"needs `{key.name}: Annotated[type, type of value, text] = default`"
        return ""

    def can_hit(self, *kinds: DeviceKind) -> bool:
        """Whether it can hit any of those kinds of device."""
        return "web" in kinds or not self.web_only

    @property
    def is_instant(self) -> bool:
        return self.without_for == "instant"

    @property
    def takes_for(self) -> bool:
        return self.without_for not in ("instant", "its own time")

    @property
    def heals_itself(self) -> bool:
        return self.without_for == "back at once"


@cache
def fault_types() -> dict[str, FaultType[Any, Any]]:
    """Every kind of fault, by name."""
    records = {module: import_module(module).FAULT for module in FAULT_MODULES}
    return merged("fault", {module: {each.name: each} for module, each in records.items()})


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
