"""The faults that `advise` tries, and how often each happens: as typed, or as assumed."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, get_args

import msgspec

from chaoslab.config import values
from chaoslab.config.errors import ConfigError, Unexpected
from chaoslab.config.quantities import NUMBER, read_share, refuse_grouping, short_text
from chaoslab.config.spelling import find, pick
from chaoslab.config.times import read_time
from chaoslab_reports.history.events import DeviceKind

FaultName = Literal["nat-drop", "handover", "background", "lost-response", "outage"]
FAULTS: tuple[FaultName, ...] = get_args(FaultName)
OUTAGE_S = 60.0

_OTHER_NAMES: dict[str, FaultName] = {"suspend": "background", "backgrounding": "background"}
_DAYS = {"week": 7, "month": 30, "year": 365}
_SO_MANY_A = re.compile(rf"({NUMBER}) ?(?:msgs?|messages?|times?)? ?(?:(?:/|per |an? ) ?(.+)|hz)")
_BACKGROUND_EVERY: dict[DeviceKind, float] = {"mobile": 300.0, "web": 3600.0}
_OUTAGE_EVERY = 7 * 86_400.0


class Rate(msgspec.Struct, frozen=True):
    """How often a fault strikes one kind of device: by the clock, or in a share of operations."""

    fault: FaultName
    kind: DeviceKind
    every_s: float | None = None
    share: float = 0.0  # if it has no `every_s`
    assumed: bool = False

    @property
    def happens(self) -> bool:
        return bool(self.every_s or self.share)


def assumed_rates(
    kind: DeviceKind, *, nat_drop_every: float, handover_every: float, lost_responses: float
) -> list[Rate]:
    """The rates of a kind of device on a network with those figures. None was measured."""
    return [
        Rate("nat-drop", kind, nat_drop_every, assumed=True),
        Rate("handover", kind, handover_every, assumed=True),
        Rate("background", kind, _BACKGROUND_EVERY[kind], assumed=True),
        Rate("lost-response", kind, share=lost_responses, assumed=True),
        Rate("outage", kind, _OUTAGE_EVERY, assumed=True),
    ]


def read_rates(typed: Sequence[str], kinds: Sequence[DeviceKind]) -> list[Rate]:
    """Reads such as "nat-drop=2%" and "web:outage=1/week". One for a kind outranks one for all."""
    given: dict[tuple[FaultName, DeviceKind | None], str] = {}
    for text in typed:
        name, equals, often = text.partition("=")
        if not equals:
            raise Unexpected(text, 'a fault and how often, such as "nat-drop=2%" or "outage=1/day"')
        kind, _, name = name.rpartition(":")
        fault = _fault(name)
        key = fault, kinds[kinds.index(pick(kind, kinds))] if kind else None
        if key in given:
            raise ConfigError(f"found {fault} twice, expected one rate for it")
        given[key] = often
    read = {key: _how_often(key[0], often) for key, often in given.items()}
    return [
        Rate(fault, kind, *found)
        for fault in FAULTS
        for kind in kinds
        if (found := read.get((fault, kind)) or read.get((fault, None)))
    ]


def read_gap(value: object) -> float:
    """The mean time between events, from such as "5/s", "30 per minute" or "every 2s"."""
    text = short_text(value).lower().removeprefix("every ")
    refuse_grouping(value)
    text = re.sub("^twice ", "2 ", re.sub("^once ", "1 ", text))
    try:
        if rate := _SO_MANY_A.fullmatch(text):
            return _span(rate[2] or "s") / float(rate[1])
        return _span(text)
    except (Unexpected, ZeroDivisionError):
        raise Unexpected(value, 'a rate such as "5/s", "30 per minute" or "every 2s"') from None


def _fault(name: str) -> FaultName:
    known: Mapping[str, FaultName] = {each: each for each in FAULTS}
    other = find(name, _OTHER_NAMES)
    return _OTHER_NAMES[other] if other else known[pick(name, known)]


def _how_often(fault: FaultName, typed: str) -> tuple[float | None, float]:
    """The time between strikes, or else the share of operations that one meets."""
    if values.switch(typed) is False or re.fullmatch(r"never|0+ ?(/.*)?", typed.strip().lower()):
        return None, 0.0
    if fault == "lost-response" or not re.search("[a-z]", typed.lower()):
        return None, read_share(typed)
    try:
        gap = read_gap(typed)
    except Unexpected:
        expected = 'a share of operations such as "2%", or a rate such as "3/h" or "every 20m"'
        raise Unexpected(typed, expected) from None
    if gap < 10:
        raise Unexpected(typed, "at most one every 10 s")
    return gap, 0.0


def _span(text: str) -> float:
    """A length of time, in which a unit alone is one of it."""
    if long := re.fullmatch(rf"({NUMBER})? ?({'|'.join(_DAYS)})s?", text):
        return float(long[1] or 1) * _DAYS[long[2]] * 86_400
    return read_time(f"1{text}" if text.isalpha() else text)
