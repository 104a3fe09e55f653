"""Reads the [[expect]] tables."""

from collections.abc import Collection

from chaoslab.config import limits
from chaoslab.config.errors import ConfigError, Unexpected, listed, located, show
from chaoslab.config.tables import keys_of, numbered, place
from chaoslab.scenario.model import DeviceSettings, Expect
from chaoslab.scenario.schema import EXPECT, SCHEMA
from chaoslab.scenario.strategies import read_names
from chaoslab.scenario.sweep import Point, is_within
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.history.events import DeviceKind, Expectation


def read_expect(
    tables: object,
    known: Collection[str],
    compare: Collection[str] | None,
    devices: DeviceSettings,
    point: Point,
) -> tuple[tuple[Expect, ...], list[str]]:
    """An `Expect` for each metric of each table that applies, and the strategies that any names.

    `compare` is None if the file has no such key. `point` is empty if it has no sweep.
    """
    found = []
    named: list[str] = []
    for title, table in numbered(EXPECT, tables, limits.EXPECT_TABLES):
        keys = SCHEMA.read(EXPECT, table, title)
        min_devices = keys.get("min_devices", Expect.min_devices)
        scope = {key: keys[key] for key in keys_of(Expect) if key in keys}
        with located(place("strategy", title)):
            names = _read_compared(keys["strategy"], known, compare) if "strategy" in keys else ()
        named += names
        with located(place("where", title)):
            if "where" in keys and not is_within(point, keys["where"]):
                continue
        with located(place("kind", title)):
            _check_kind(keys.get("kind"), devices, min_devices)
        metrics = [key for key in keys if key in METRICS]
        if not metrics:
            raise ConfigError(
                f'{title}: found no metric, expected at least one, such as shown = "all". '
                "docs/reference/metrics.md lists the metrics"
            )
        for metric in metrics:
            comparison, value = keys[metric]
            expectation = Expectation(metric, comparison, value, keys.get("kind"))
            found.append(Expect(expectation, names, **scope))
    return tuple(found), named


def _read_compared(
    value: object, known: Collection[str], compare: Collection[str] | None
) -> tuple[str, ...]:
    names = read_names(value, known)
    for name in names:
        if compare is not None and name not in compare:
            compared = listed([show(other) for other in compare])
            raise Unexpected(name, f"a strategy that is compared: {compared}. Add it to `compare`")
    return names


def _check_kind(kind: DeviceKind | None, devices: DeviceSettings, min_devices: int) -> None:
    if kind and devices.kind not in (kind, "mixed"):
        raise ConfigError(
            f'found "{kind}", but every device is "{devices.kind}". '
            'Remove this key, or set kind = "mixed" in [devices]'
        )
    if kind == "mobile" and devices.kind == "mixed" and max(devices.count, min_devices) == 1:
        raise ConfigError(
            'found "mobile", but the only device is "web". Raise `count` in [devices]'
        )
