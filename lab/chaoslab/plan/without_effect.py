"""The keys of a run that its stacks, its protocol or its target cannot honour."""

from collections.abc import Iterator
from typing import NamedTuple

from chaoslab.scenario.client import ClientModule
from chaoslab.scenario.model import Scenario
from chaoslab_clients.strategy import NoEffect, Strategy
from chaoslab_reports.history.events import DeviceKind

REASONS: dict[NoEffect, str] = {
    "page": "on {stack}, which gives a page no way to do that",
    "http/1.1": "on HTTP/1.1, where only a WebSocket has pings",
    "reader": "on {stack}, whose stream reader never reconnects",
    "unheard": "on {stack}, where the stream reader reconnects and the app hears of no failure",
    "transport": "with this strategy's transport",
}
_STACK_KEYS: dict[DeviceKind, str] = {"web": "browser", "mobile": "mobile"}


class KeyWithoutEffect(NamedTuple):
    """A key that does nothing for some or all of a run's devices."""

    key: str
    where: str  # and why
    chosen: bool  # someone asked for it, and it did not just come with `default`

    def __str__(self) -> str:
        return f"`{self.key}` has no effect {self.where}"


def keys_without_effect(
    scenario: Scenario, name: str, *, on_target: bool
) -> Iterator[KeyWithoutEffect]:
    """Those of the scenario, and of its strategy of that name."""
    strategy, kinds = scenario.strategies[name], set(scenario.devices.kinds())
    if isinstance(strategy, ClientModule):
        for key in (key for key in _STACK_KEYS.values() if scenario.states(f"devices.{key}")):
            yield KeyWithoutEffect(key, f"on `{name}`, which has its own stack", chosen=True)
        return

    def of_strategy(key: str, where: str) -> KeyWithoutEffect:
        differs = getattr(strategy, key) != getattr(Strategy, key)
        return KeyWithoutEffect(key, where, differs or scenario.states(f"strategies.{name}.{key}"))

    for kind, stack_key in _STACK_KEYS.items():
        if kind in kinds:
            stack = scenario.devices.stack_of(kind)
            for key, why in strategy.keys_without_effect(stack, scenario.network.http).items():
                yield of_strategy(key, REASONS[why].format(stack=stack.words))
        elif scenario.states(f"devices.{stack_key}"):
            yield KeyWithoutEffect(stack_key, f"in a run with no {kind} device", chosen=True)
    if on_target and strategy.lookup_after is not None:
        yield of_strategy("lookup_after", "on a target, which has no route to look a job up by")
