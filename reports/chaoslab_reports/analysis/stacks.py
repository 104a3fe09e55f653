"""What runs were made on: the protocol, and the client stack of each kind of device."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypedDict, get_args

from chaoslab_reports.history.events import DeviceKind, RunStarted
from chaoslab_reports.wording import listed

IDEALISED = "idealised devices"


class StackKeys(TypedDict):
    """A run's protocol and stacks under a scenario's keys. None is no such device, or no stack."""

    http: str
    browser: str | None
    mobile: str | None


def stack_names(start: RunStarted) -> dict[DeviceKind, str]:
    """The stack of each kind of device: a model's name, or what a user's client really used."""
    real = listed(start.client_stacks) or start.client
    return {kind: real or each.name for kind, each in start.stacks.items()}


def stack_keys(start: RunStarted) -> StackKeys:
    names = stack_names(start)
    http = listed(start.client_protocols or start.protocols)
    return StackKeys(http=http, browser=names.get("web"), mobile=names.get("mobile"))


def setup_of(start: RunStarted) -> object:
    """A key that is equal only for runs on the same protocol and stacks, which may be pooled."""
    return start.protocols, frozenset((kind, each.name) for kind, each in start.stacks.items())


def one_of_each(starts: Iterable[RunStarted]) -> list[RunStarted]:
    """A run on each setup."""
    return list({setup_of(start): start for start in starts}.values())


def is_idealised(start: RunStarted) -> bool:
    """Whether the lab's devices stood for no real stack, as in a history from before stacks."""
    return not (start.stacks or start.real_app)


def protocols_of(starts: Iterable[RunStarted]) -> str:
    """Such as "HTTP/1.1 and HTTP/2"."""
    return listed(sorted({f"HTTP/{each}" for start in starts for each in start.protocols}))


def stacks_of(starts: Sequence[RunStarted], kinds: Iterable[DeviceKind] | None = None) -> list[str]:
    """The modelled stacks of those kinds of device, or of both, in words."""
    kinds = get_args(DeviceKind) if kinds is None else kinds
    found = (start.stacks.get(kind) for kind in kinds for start in starts)
    return list(dict.fromkeys(stack.words for stack in found if stack))


def set_apart(own: Sequence[RunStarted], every: Sequence[RunStarted]) -> str:
    """What some runs were made on, as far as that is not the same for all: such as "HTTP/2"."""
    parts = [protocols_of(own)] * (len({start.protocols for start in every}) > 1)
    mixed = len(set(map(is_idealised, every))) > 1
    kinds = [k for k in get_args(DeviceKind) if mixed or len(stacks_of(every, [k])) > 1]
    parts += stacks_of(own, kinds) + [IDEALISED] * (mixed and any(map(is_idealised, own)))
    return ", ".join(parts)


def ran_on(starts: Sequence[RunStarted], kind: DeviceKind | None = None) -> str:
    """The sentence that names all that in a report or a chart, for one kind of device or both."""
    clients = defaultdict[str, dict[str, None]](dict)  # by what they ran on
    for start in (start for start in starts if start.client_stacks):
        protocols = listed([f"HTTP/{each}" for each in start.client_protocols])
        clients[f"{listed(start.client_stacks)}, {protocols}"][start.client] = None
    own = (f"{listed(names)} ran on {stack}." for stack, names in clients.items())
    modelled = _models_ran_on([start for start in starts if not start.client], kind)
    return " ".join(filter(None, [modelled, *own]))


def _models_ran_on(starts: Sequence[RunStarted], kind: DeviceKind | None) -> str:
    if not (protocols := protocols_of(starts)):
        return ""
    devices = (
        [f"models of {listed(stacks)}"] if (stacks := stacks_of(starts, kind and [kind])) else []
    )
    devices += [f"{IDEALISED}, which stand for no real stack"] * any(map(is_idealised, starts))
    mobile = any("mobile" in start.devices and not start.real_app for start in starts)
    said = f"Over {protocols}" + f", with {listed(devices)}" * bool(devices)
    return f"{said}." + " iOS is unmeasured." * (mobile and kind != "web")
