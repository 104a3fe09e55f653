"""The headline scenarios, cut so that they can all run at once on the wall clock and two cores."""

from dataclasses import replace

from chaoslab.config.times import Range
from chaoslab.faults.record import Fault
from chaoslab.plan.selection import HEADLINE
from chaoslab.scenario.load import load, with_devices
from chaoslab.scenario.model import Scenario

_DEVICES, _DEVICES_UNDER_LOSS, _DEVICES_SHORT = 10, 60, 6
_LONGEST_S, _OUTAGE_S, _SPREAD_S = 220.0, 90.0, 4.0


def full_cuts() -> list[Scenario]:
    return [_cut(load(name)) for name in HEADLINE]


def short_cuts() -> list[Scenario]:
    """Those that need no luck and no watchdog. `adaptive` has no time to fall back, and fails."""
    suspend = load("app-suspend")
    faults = tuple(replace(f, at=Range(2.0, 2.0), lasts=Range(5.0, 5.0)) for f in suspend.faults)
    return [
        _hurried(load("calm"), job_s=5.0),
        _hurried(replace(suspend, faults=faults), job_s=5.0),
        _hurried(load("buffering-proxy"), job_s=6.0),
    ]


def _cut(whole: Scenario) -> Scenario:
    # Enough for the controls, unless they need hundreds.
    wanted = (e.min_devices for e in whole.expect if e.min_devices < _DEVICES_UNDER_LOSS)
    scenario = with_devices(whole, max(_DEVICES, *wanted))
    if whole.network.loss:
        # Chance needs a larger sample. Its taps are spread out, after the rush of the others.
        devices = replace(whole.devices, count=_DEVICES_UNDER_LOSS, start=Range(40.0, 130.0))
        scenario = replace(whole, devices=devices, duration=_LONGEST_S)
    if capacity := whole.proxy.capacity:
        share = scenario.devices.count / whole.devices.count
        scenario = replace(scenario, proxy=replace(whole.proxy, capacity=round(capacity * share)))
    if whole.duration > _LONGEST_S:
        faults = tuple(replace(fault, lasts=Range(_OUTAGE_S, _OUTAGE_S)) for fault in whole.faults)
        scenario = replace(scenario, faults=faults, duration=_LONGEST_S)
    return replace(scenario, faults=tuple(map(_spread, scenario.faults)))


def _spread(fault: Fault) -> Fault:
    """Toxiproxy takes devices in turn, so a fault on all at one instant would come late."""
    if fault.type.hits.is_shared:
        return fault
    return replace(fault, at=Range(fault.at.low, fault.at.high + _SPREAD_S))


def _hurried(whole: Scenario, job_s: float) -> Scenario:
    return replace(
        whole,
        duration=11.0,
        patience=3.0,
        devices=replace(whole.devices, count=_DEVICES_SHORT, start=Range(0.0, 1.0)),
        job=replace(whole.job, duration=Range(job_s, job_s), progress_events=1),
    )
