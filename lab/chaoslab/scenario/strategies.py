"""Reads a file's own strategies, and the keys that name strategies."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from chaoslab.config import limits, values
from chaoslab.config.errors import ConfigError, Unexpected, located, shorten, show
from chaoslab.config.spelling import find, pick
from chaoslab.config.tables import key_error, place
from chaoslab.scenario.backoff import changed_backoff
from chaoslab.scenario.client import CLIENT_KEYS, ClientModule, read_client
from chaoslab.scenario.schema import SCHEMA, STRATEGY
from chaoslab_clients.presets import LIBRARIES
from chaoslab_clients.strategy import BUILT_IN, Strategy
from chaoslab_clients.transports import TRANSPORTS
from chaoslab_reports.wording import listed


class Strategies(NamedTuple):
    """All the strategies that a file can run, as the fields of its `Scenario`."""

    strategies: dict[str, Strategy | ClientModule]
    server_flaws: dict[str, tuple[str, ...]]
    own_strategies: tuple[str, ...]
    libraries: dict[str, str]


def read_strategies(tables: object, folder: Path) -> Strategies:
    """The built-in strategies, the file's own in its order, and the presets.

    A file's own may have a preset's name, which then means the preset only as its own `base`.
    The paths of clients count from `folder`.
    """
    own = _read_tables(tables)
    libraries = {name: name for name in LIBRARIES if not find(name, own)}
    names = [*BUILT_IN, *own, *libraries]
    bases = {}
    for name, keys in own.items():
        if "base" in keys and "client" in keys:
            raise key_error(
                "base", _title(name), "a `client` module has no base. Remove one of them"
            )
        with located(place("base", _title(name))):
            bases[name] = pick(keys.pop("base", "default"), names)
    strategies: dict[str, Strategy | ClientModule] = {**BUILT_IN}
    strategies |= {name: LIBRARIES[name].strategy for name in libraries}
    server_flaws: dict[str, tuple[str, ...]] = {}

    def build(name: str, waiting: tuple[str, ...] = ()) -> Strategy | ClientModule:
        if name in waiting:
            circle = " -> ".join(map(show, (*waiting[waiting.index(name) :], name)))
            raise ConfigError(
                f"{place('base', _title(name))}: the bases go round in a circle ({circle}). "
                'Base one of them on a built-in strategy, such as "default"'
            )
        if name in strategies:
            return strategies[name]
        keys = own[name]
        base: Strategy | ClientModule
        if bases[name] == name and (hidden := find(name, LIBRARIES)):
            base, libraries[name] = LIBRARIES[hidden].strategy, hidden
        else:
            base = build(bases[name], (*waiting, name))
        if bases[name] in libraries:
            libraries[name] = libraries[bases[name]]
        if flaws := keys.pop("server_flaws", server_flaws.get(bases[name])):
            server_flaws[name] = flaws
        if "client" in keys or isinstance(base, ClientModule):
            inherited = base if isinstance(base, ClientModule) else None
            strategies[name] = read_client(keys, inherited, folder, _title(name))
            return strategies[name]
        for key in (key for key in keys if key in CLIENT_KEYS):
            raise key_error(key, _title(name), 'it needs a module, such as client = "client.py"')
        with located(place("backoff", _title(name))):
            keys["backoff"] = changed_backoff(base.backoff, keys.get("backoff", {}))
        strategies[name] = strategy = base.with_keys(**keys)
        with located(place("fallback", _title(name))):
            _check_fallback(strategy, None if "fallback" in keys else bases[name])
        return strategy

    return Strategies({name: build(name) for name in names}, server_flaws, tuple(own), libraries)


def read_names(value: object, known: Collection[str]) -> tuple[str, ...]:
    """One strategy's name or a list of them, each in its usual spelling."""
    typed = [value] if isinstance(value, str) else value
    if not isinstance(typed, list) or not typed:
        raise Unexpected(value, 'one or more strategies, such as ["default", "long-poll"]')
    names: list[str] = []
    for spelling in typed:
        if isinstance(spelling, str) and "," in spelling and not find(spelling, known):
            raise Unexpected(spelling, 'each name in its own quotes: ["default", "long-poll"]')
        if isinstance(spelling, str) and find(spelling, ["sse"]) and not find(spelling, known):
            raise Unexpected(spelling, 'a strategy. The one that uses SSE is called "default"')
        name = pick(spelling, known)
        if name in names:
            raise ConfigError(f"found {show(name)} twice, expected each strategy once")
        names.append(name)
    return tuple(names)


def _title(name: str) -> str:
    return f"[strategies.{shorten(name)}]"


def _read_tables(tables: object) -> dict[str, dict[str, Any]]:
    with located("[strategies]"):
        if not isinstance(tables, dict):
            expected = f"tables that each start with a line {STRATEGY}, in single brackets"
            raise Unexpected(tables, f"{expected}. To choose which strategies run, use `compare`")
        if len(tables) > limits.STRATEGIES:
            raise ConfigError(f"found {len(tables):,}, expected at most {limits.STRATEGIES}")
    own: dict[str, dict[str, Any]] = {}
    for typed, table in tables.items():
        if not isinstance(table, dict) and (elsewhere := SCHEMA.homes(typed)):
            stray = place(typed, "[strategies]")
            raise ConfigError(f"{stray}: this key does not belong here. It goes {elsewhere}")
        with located(_title(typed)):
            name = _read_name(typed, own)
        own[name] = SCHEMA.read(STRATEGY, table, _title(name))
    return own


def _read_name(typed: str, taken: Collection[str]) -> str:
    name = values.text(limits.NAME_LENGTH)(typed)
    if not name or "\n" in name or "\t" in name:
        raise Unexpected(typed, "a name of printable text, on one line")
    if built_in := find(name, BUILT_IN):
        raise ConfigError(
            f'"{built_in}" is built in and cannot be redefined. '
            f'Choose another name, and give it base = "{built_in}"'
        )
    if other := find(name, taken):
        raise ConfigError(f"this is the same name as {show(other)}; rename one of them")
    return name


def _check_fallback(strategy: Strategy, inherited_from: str | None) -> None:
    if strategy.fallback is None:
        return
    transport, fallback = strategy.transports
    if not transport.streams:
        able = listed([show(name) for name, each in TRANSPORTS.items() if each.streams])
        problem = f'only {able} can fall back, not "{transport.name}"'
    elif fallback is transport:
        problem = "that is already the transport"
    elif fallback.holds_submit:
        problem = "it cannot follow a job that has already been submitted"
    elif not fallback.waits:
        problem = "it would leave a person who is waiting with no news"
    else:
        return
    origin = f" (from the base {show(inherited_from)})" if inherited_from else ""
    raise ConfigError(
        f'found "{strategy.fallback}"{origin}, but {problem}. Change it, or write fallback = false'
    )
