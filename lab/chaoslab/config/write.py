"""Writes values as a file spells them, and finds the keys that are worth writing."""

import json
from dataclasses import MISSING, fields
from typing import Any

from chaoslab.config.times import Range
from chaoslab.config.values import ValueUnit

_WRITTEN_IN: dict[ValueUnit, tuple[float, str]] = {
    "seconds": (1, "s"),
    "share": (100, "%"),
    "bits/s": (1e-3, " kbit/s"),
    "bytes": (1, " B"),
    "watts": (1, " W"),
}


def changed_fields(model: Any) -> dict[str, object]:
    """The fields of a dataclass that are not at their defaults."""
    return {
        field.name: getattr(model, field.name)
        for field in fields(model)
        if field.default is MISSING or getattr(model, field.name) != field.default
    }


def write_value(value: object, unit: ValueUnit = "number") -> str:
    """A key's value as a file spells it."""
    if isinstance(value, Range):
        value = "..".join(f"{write_decimal(end)}s" for end in dict.fromkeys(value))
    elif isinstance(value, int | float) and unit != "number":
        scale, symbol = _WRITTEN_IN[unit]
        value = write_decimal(value * scale) + symbol
    # TOML spells texts, whole numbers, switches and lists as JSON does.
    return json.dumps(False if value is None else value, ensure_ascii=False)


def write_decimal(value: float) -> str:
    return f"{value:.9f}".rstrip("0").rstrip(".")
