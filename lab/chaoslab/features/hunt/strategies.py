"""The apps that a hunt of a server uses. It is the server that is on trial, so they are sound.

A `careful` app has every safeguard and a patient person, and meets every fault. Its watchdog would
heal an end that the server lost. So a `trusting` app has none, and meets only faults that leave its
connection alive: if it is not told of the end, the server did not send it.
"""

import math
from dataclasses import replace

from chaoslab.features.hunt.accepted import is_unreliable
from chaoslab.features.hunt.server import Server
from chaoslab.scenario.model import Scenario
from chaoslab_clients.follower import Transport
from chaoslab_clients.strategy import Strategy
from chaoslab_clients.transports import TRANSPORTS

# More than the 15 s after which many a stream looks again, and less than a long poll's usual hold.
TRUSTING_PATIENCE_S = 16.0
_CAREFUL_PATIENCE_S = 50.0  # beyond two watchdogs and a request that times out
_BEST_FIRST = ("sse", "websocket", "long-poll", "poll")


def transports_for(server: Server) -> list[Transport]:
    """Those that the target has, but for any whose flaws are accepted, if there is a choice."""
    assert server.target is not None
    if server.target.submit.stream:
        return [TRANSPORTS["sse"]]
    has = [TRANSPORTS[n] for n in _BEST_FIRST if TRANSPORTS[n].route in server.target.routes]
    return [each for each in has if not is_unreliable(each, server.accept)] or has


def careful(blank: Scenario, transport: Transport, server: Server) -> Scenario:
    """The blank schedule with a careful app on that transport."""
    assert server.target is not None
    keys: dict[str, object] = {"transport": transport.name}
    if (timeout := server.target.answer_timeout) != Strategy().short_timeout:
        keys["request_timeout"] = timeout
    if transport.event_source:  # React Native's own does not say when a stream has ended
        keys["sse_reader"] = "fetch-event-source"
    watchdog = Strategy.watchdog or 0.0
    if "status" not in server.target.routes:  # giving up a quiet stream is then itself a risk
        keys["watchdog"] = watchdog = max(watchdog, math.ceil(1.5 * server.job_s))
    patience = 2 * watchdog + timeout + _CAREFUL_PATIENCE_S
    return _with(blank, f"careful-{transport.name}", Strategy().with_keys(**keys), patience)


def strategy_of(schedule: Scenario) -> Strategy:
    """The careful or trusting app of a schedule."""
    strategy = schedule.strategies[schedule.compare[0]]
    assert isinstance(strategy, Strategy)
    return strategy


def trusting(blank: Scenario) -> Scenario:
    """A careful app's blank schedule, with the trusting app in its place."""
    strategy = strategy_of(blank).with_keys(watchdog=None)
    return _with(blank, f"trusting-{strategy.transport}", strategy, TRUSTING_PATIENCE_S)


def _with(blank: Scenario, name: str, strategy: Strategy, patience: float) -> Scenario:
    return replace(
        blank,
        strategies={**blank.strategies, name: strategy},
        compare=(name,),
        patience=blank.patience if "patience" in blank.stated else patience,
    )
