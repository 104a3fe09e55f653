"""Reads what is expected of a metric, such as 0, "all" or "<= 2s"."""

import re
from typing import Literal

from chaoslab.config import limits
from chaoslab.config.errors import Unexpected, listed
from chaoslab.config.quantities import (
    bare_number,
    notation_hint,
    read_count,
    read_share,
    refuse_grouping,
    short_text,
)
from chaoslab.config.times import read_time
from chaoslab_reports.history.expectations import METRIC_UNITS, OPERATION_COUNTS, Comparison, Unit

_SIGNS: dict[str, Comparison] = {
    "=": "==",
    "==": "==",
    "<": "<",
    "<=": "<=",
    "≤": "<=",
    ">": ">",
    ">=": ">=",
    "≥": ">=",
}
_SIGNED = re.compile(r"([<>=!≤≥]+) ?(.*)")


def read_threshold(metric: str, value: object) -> tuple[Comparison, float | Literal["all"]]:
    signed = _SIGNED.fullmatch(short_text(value))
    sign, amount = signed.groups() if signed else ("=", value)
    if sign not in _SIGNS:
        raise Unexpected(value, "a comparison that starts with =, <, <=, > or >=")
    if short_text(amount).lower() == "all":
        if metric not in OPERATION_COUNTS:
            outcomes = listed(OPERATION_COUNTS, "and")
            raise Unexpected(value, f'a number: "all" is only for {outcomes}')
        return _SIGNS[sign], "all"
    if metric in OPERATION_COUNTS and bare_number(amount) is None:
        expected = 'a number of operations, "all", or a comparison such as "> 0"'
        raise Unexpected(value, expected + notation_hint(amount))
    try:
        return _SIGNS[sign], _read_amount(METRIC_UNITS[metric], amount)
    except Unexpected as error:
        error.found = value  # as the file has it, sign included
        raise


def _read_amount(unit: Unit, amount: object) -> float:
    if unit == "share":
        return read_share(amount)
    if unit == "count":
        try:
            return read_count(amount, 0, limits.METRIC_VALUE)
        except Unexpected:
            expected = 'a whole number such as 0, or a comparison such as "> 0"'
            raise Unexpected(amount, expected + notation_hint(amount)) from None
    number = bare_number(amount)
    if number is None and unit == "seconds":
        return read_time(amount)
    if number is None or number < 0:
        expected = 'a number, or a comparison such as "<= 2.5"'
        raise Unexpected(amount, expected + notation_hint(amount))
    refuse_grouping(amount)
    return float(number)
