"""A scenario file for each situation, and a run for each transport with each safeguard off."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from chaoslab.config.spelling import find, suggestion
from chaoslab.errors import UsageError
from chaoslab.features.safeguards.situations import CALM, DURATION, SITUATIONS, WORKLOAD, Situation
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse, with_devices
from chaoslab_clients.transports import TRANSPORTS
from chaoslab_reports.analysis.safeguards import SAFEGUARDS
from chaoslab_reports.history.events import SafeguardTrial

Choice = TypeVar("Choice", bound=str)

# The strategy keys that switch each safeguard off.
SWITCHED_OFF: dict[str, dict[str, object]] = {
    "key": {"idempotency_key": False},
    "retries": {"retries": False},
    "watchdog": {"watchdog": False},
    "resume": {"resume": False},
    "reconcile": {"reconcile": False},
    "persist": {"persist": False},
    "backoff": {"backoff": "fixed"},
}
# The transports that a person can wait on, each with the safeguards that it never reads.
FULL_GRID: dict[str, tuple[str, ...]] = {
    name: () if each.subscribes else ("watchdog", "resume")
    for name, each in TRANSPORTS.items()
    if each.waits
}
_KINDS = dict.fromkeys(each.kind for each in SITUATIONS if each.kind)


def select_trials(
    transports: Sequence[str], faults: Sequence[str], *, devices: int, seed: int
) -> list[RunSpec]:
    """The runs to make. No transports or faults means all. Calm is run for its costs alone."""
    chosen = _chosen("--transport", transports, FULL_GRID)
    kinds = _chosen("--fault", faults, _KINDS)
    specs = []
    for situation in (CALM, *(each for each in SITUATIONS if each.kind in kinds)):
        trials = [
            SafeguardTrial(transport, without, FULL_GRID, len(_KINDS))
            for transport in chosen
            for without in (None, *SAFEGUARDS)
            if without is None or (situation.kind and without not in FULL_GRID[transport])
        ]
        # Checked first, so that a bad count is blamed on the option and not on the file.
        with_devices(parse(scenario_text(situation, trials, 1), "safeguards"), devices)
        scenario = parse(scenario_text(situation, trials, devices), situation.name)
        scenario = replace(scenario, argument="")  # the folder's copy will be its only file
        specs += [RunSpec(scenario, _name(trial), seed=seed, trial=trial) for trial in trials]
    return specs


def scenario_text(situation: Situation, trials: Sequence[SafeguardTrial], devices: int) -> str:
    """The situation as a scenario file, with a strategy for each trial."""
    compare = [_name(trial) for trial in trials]
    tables = [
        _table(
            "", {"description": situation.description, "duration": DURATION, "compare": compare}
        ),
        _table("[devices]", {"count": devices, **WORKLOAD["devices"]}),
        _table("[job]", WORKLOAD["job"]),
    ]
    if situation.kind:
        tables.append(_table("[[faults]]", {"kind": situation.kind, **situation.keys}))
    for trial in trials:
        keys = {"transport": trial.transport, **SWITCHED_OFF.get(trial.without or "", {})}
        tables.append(_table(f"[strategies.{_name(trial)}]", keys))
    return "\n\n".join(tables) + "\n"


def _name(trial: SafeguardTrial) -> str:
    return f"{trial.transport}-{f'no-{trial.without}' if trial.without else 'all-on'}"


def _table(header: str, keys: Mapping[str, object]) -> str:
    # TOML spells texts, whole numbers, switches and lists as JSON does.
    return "\n".join([header, *(f"{key} = {json.dumps(keys[key])}" for key in keys)]).lstrip()


def _chosen(option: str, typed: Sequence[str], known: Collection[Choice]) -> list[Choice]:
    for word in typed:
        if not find(word, known):
            hint = suggestion(word, known)
            raise UsageError(f"{option}: found {word!r}, expected one of {', '.join(known)}{hint}")
    return [name for name in known if not typed or find(name, typed)]
