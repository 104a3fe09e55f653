"""Reads the [[faults]] tables: which keys each kind takes, and when it can happen."""

from typing import Any, get_args

from chaoslab.config import limits
from chaoslab.config.errors import ConfigError, listed, show
from chaoslab.config.quantities import write_share
from chaoslab.config.tables import numbered, place
from chaoslab.config.times import write_range, write_time
from chaoslab.scenario.model import SHARED, DeviceSettings, Fault, FaultKind
from chaoslab.scenario.schema import FAULT, SCHEMA

INSTANT = ("nat-drop", "handover")
BACK_AT_ONCE = ("kill", "restart", "worker-crash")  # without `for`; others then last to the end

NETWORK_KEYS = ("rtt", "loss", "loss_burst", "bandwidth")
_OWNERS = {
    **dict.fromkeys(NETWORK_KEYS, "network"),
    "connections": "suspend",
    "answers": "lost-response",
}


def read_faults(tables: object, duration: float, devices: DeviceSettings) -> tuple[Fault, ...]:
    faults = []
    for title, table in numbered(FAULT, tables, limits.FAULTS):
        keys = SCHEMA.read(FAULT, table, title)
        _check_keys(keys, title)
        fault = Fault(lasts=keys.pop("for", None), **keys)
        _check_times(fault, duration, devices, title)
        faults.append(fault)
    return tuple(faults)


def _check_keys(keys: dict[str, Any], title: str) -> None:
    def mistake(key: str, problem: str) -> ConfigError:
        return ConfigError(f"{place(key, title)}: {problem}")

    if "kind" not in keys:
        kinds = listed([show(kind) for kind in get_args(FaultKind)])
        raise mistake("kind", f"missing; expected {kinds}")
    kind = keys["kind"]
    for key, owner in _OWNERS.items():
        if key in keys and kind != owner:
            raise mistake(key, f'only a "{owner}" fault takes this key, and this one is "{kind}"')
    if kind == "network" and keys.keys().isdisjoint(NETWORK_KEYS):
        raise mistake("kind", f'a "network" fault needs at least one of {listed(NETWORK_KEYS)}')
    if kind in INSTANT and "for" in keys:
        raise mistake(
            "for", f'"{kind}" is instant; remove this key, or use "offline" for a fault that lasts'
        )
    if kind in SHARED:
        reason = f'"{kind}" hits the one {SHARED[kind]}, and so every device at once'
        if "after" in keys:
            raise mistake("after", f"{reason}; remove this key")
        if keys.get("share", 1) < 1:
            raise mistake("share", f"found {write_share(keys['share'])}, but {reason}; remove it")


def _check_times(fault: Fault, duration: float, devices: DeviceSettings, title: str) -> None:
    first_tap = devices.start.low if fault.after else 0
    if first_tap + fault.at.high >= duration:
        since = f" after a tap at {write_time(first_tap)} or later" if first_tap else ""
        raise ConfigError(
            f"{place('at', title)}: found {write_range(fault.at)}{since}, expected a time before "
            f"the run ends at {write_time(duration)}. Move the fault, or raise `duration`"
        )
    if fault.lasts and not fault.lasts.high and fault.kind not in BACK_AT_ONCE:
        raise ConfigError(
            f"{place('for', title)}: found 0 s, expected a longer time. "
            "Without this key, the fault lasts to the end of the run"
        )
