"""Whole runs with the real server and clients: `sim` against `chaoslab run --nginx`."""

from dataclasses import replace

from chaoslab.config.times import Range
from chaoslab.scenario.load import load, parse, with_devices
from chaoslab.scenario.model import Scenario

# The tap is at 0.5 s and the job has an event every 3 s, so that no two instants are close.
_COMMON = """
duration = "{duration}s"
patience = "4s"
compare = {compare}
[devices]
count = 4
start = "500ms"
[job]
duration = "{job}s"
progress_every = "3s"
[strategies.no-header]
server_flaws = ["no-accel-header"]
[strategies.no-header-as-advised]
base = "as-advised"
server_flaws = ["no-accel-header"]
[proxy]
buffering = "nginx"
"""
_STREAMS = '["default", "no-header", "no-header-as-advised", "websocket"]'


def scenarios(*, short: bool) -> list[Scenario]:
    if short:
        return [_scenario("passing", '["default", "no-header", "websocket"]', 6, 8, "")]
    built_in = with_devices(load("nginx-buffering"), 10)
    return [
        replace(built_in, duration=45.0, devices=replace(built_in.devices, start=Range(0.0, 5.0))),
        _scenario("no-upgrade", '["default", "websocket"]', 9, 20, "websocket = false"),
        _scenario("read-timeout", _STREAMS, 12, 30, 'idle_timeout = "2s"'),
        _scenario("restart", _STREAMS, 12, 40, '[[faults]]\nkind = "restart"\nat = "5s"'),
    ]


def _scenario(name: str, compare: str, job: int, duration: int, rest: str) -> Scenario:
    return parse(_COMMON.format(compare=compare, job=job, duration=duration) + rest, name)
