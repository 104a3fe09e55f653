"""Reads and writes a strategy's `backoff`: a name, or a table of changes."""

from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from chaoslab.config import values
from chaoslab.config.errors import ConfigError, Unexpected
from chaoslab.config.quantities import bare_number, notation_hint, refuse_grouping
from chaoslab.config.spelling import find, nearest, pick
from chaoslab.config.tables import TOP, Schema
from chaoslab.config.times import write_time
from chaoslab.config.values import ValueType
from chaoslab.config.write import changed_fields, write_amount
from chaoslab_clients.backoff import BACKOFFS, BackoffPolicy, Jitter

_JITTERS: dict[str, Jitter] = {"none": "none", "full": "full", "mean": "mean"}
_MOST_FACTOR = 100


def _factor(value: object) -> float:
    number = bare_number(value)
    if number is None or not 1 <= number <= _MOST_FACTOR:
        raise Unexpected(value, f"a number from 1 to {_MOST_FACTOR}{notation_hint(value)}")
    refuse_grouping(value)
    return float(number)


def _jitter(value: object) -> Jitter:
    if (on := values.switch(value)) is not None:
        return "full" if on else "none"
    if isinstance(value, str) and (word := find(value, _JITTERS)):
        return _JITTERS[word]
    with suppress(Unexpected):
        return values.share(value.lstrip("± ") if isinstance(value, str) else value) or "none"
    expected = '"none", "full", "mean" or a share such as "50%"'
    raise Unexpected(value, expected, nearest(value, _JITTERS))


BACKOFF_KEYS: dict[str, ValueType[Any]] = {
    "base": ValueType(partial(pick, known=BACKOFFS)).means("A named backoff to start from"),
    "first": values.interval.means("The first delay"),
    "cap": values.interval.means("The longest delay"),
    "factor": ValueType(_factor).means("What each delay is multiplied by"),
    "jitter": ValueType(_jitter, "share").means(
        "`full` draws from 0 up to the delay, `mean` halves it, `none` keeps it, and a "
        'share such as `"50%"` draws to either side'
    ),
    "retry_after": values.flag.means("Obey `Retry-After`"),
}
_SYNONYMS = {
    **dict.fromkeys(("initial", "min", "delay", "start"), "first"),
    **dict.fromkeys(("max", "maximum", "max_delay"), "cap"),
    "multiplier": "factor",
}
_SCHEMA = Schema({TOP: BACKOFF_KEYS}, _SYNONYMS)


@ValueType
def backoff_changes(value: object) -> dict[str, Any]:
    """The fields that it sets. A name sets them all."""
    if isinstance(value, dict):
        keys = _SCHEMA.read(TOP, value)
        return (asdict(BACKOFFS[keys.pop("base")]) if "base" in keys else {}) | keys
    try:
        return asdict(BACKOFFS[pick(value, BACKOFFS)])
    except Unexpected as error:
        error.advice = 'A table works too: { first = "1s", cap = "30s", jitter = "none" }'
        raise


def changed_backoff(base: BackoffPolicy, changes: dict[str, Any]) -> BackoffPolicy:
    policy = BackoffPolicy(**asdict(base) | changes)
    if policy.cap < policy.first:
        first, cap = (
            write_time(getattr(policy, key)) + " (from the base)" * (key not in changes)
            for key in ("first", "cap")
        )
        raise ConfigError(f"found a `first` of {first} and a `cap` of {cap}. Raise `cap`")
    return policy


def write_backoff(policy: BackoffPolicy) -> str | dict[str, object]:
    """Its name, or else the table that makes it from the default."""
    changed = changed_fields(policy).items()
    return policy.name or {k: write_amount(value, BACKOFF_KEYS[k].unit) for k, value in changed}
