"""The link against real Linux TCP. tools/measure_tcp makes files like those in calibration/."""

import json
import math
from bisect import bisect_right
from functools import cache
from pathlib import Path
from random import Random

import pytest

from link_bench import exchange_seconds

FILES = {
    file.stem: json.loads(file.read_text())
    for file in sorted(Path(__file__).with_name("calibration").glob("*.json"))
}
CASES = [
    (name, case)
    for name, figures in FILES.items()
    for case in figures
    if isinstance(figures[case], dict)
]


@cache
def modelled(name, case, relayed=False):
    rtt, loss, random = FILES[name]["rtt_ms"] / 1000, FILES[name]["loss"], Random(1)
    count = 1500 if loss >= 0.3 else 800  # more where the tails are tested
    trials = (exchange_seconds(case, rtt, loss, random, relayed) for _ in range(count))
    return sorted(seconds for seconds in trials if seconds is not None)


def share_within(seconds, limit):
    return bisect_right(seconds, limit) / len(seconds)


def measured(name, case):
    return {float(at): share for at, share in FILES[name][case]["share_done_within_s"].items()}


def misses(seconds, shares):
    """The times at which the model is off by more than 0.05, allowing 10% on the time axis."""
    return [
        at
        for at, share in shares.items()
        if share < share_within(seconds, at * 0.9) - 0.05
        or share > share_within(seconds, at * 1.1) + 0.05
    ]


@pytest.mark.parametrize(("name", "case"), CASES)
def test_every_share_is_close_to_the_kernels(name, case):
    assert misses(modelled(name, case), measured(name, case)) == []


@pytest.mark.parametrize("case", ["tls_request", "last_event"])
def test_a_relayed_link_and_its_relay_add_up_to_the_same(case):
    name = "tls-rtt100-loss30"
    assert misses(modelled(name, case, relayed=True), measured(name, case)) == []


def test_the_wrong_loss_rate_is_noticed():
    seconds = modelled("rtt100-loss10", "fresh_request")
    assert misses(seconds, measured("rtt100-loss02", "fresh_request"))


# Only tails with enough trials in them for a factor of two to mean something.
@pytest.mark.parametrize(
    ("name", "case", "limits"),
    [
        ("rtt100-loss30", "fresh_request", [10]),
        ("rtt400-loss30", "fresh_request", [10]),
        ("rtt100-loss45", "fresh_request", [10, 35, 60]),
        ("tls-rtt100-loss30", "tls_request", [10, 35]),
        ("tls-rtt100-loss30", "last_event", [10, 35, 60]),
        ("tls-rtt100-loss30", "large_response", [10, 35, 60, 120]),
    ],
)
def test_tails_are_within_a_factor_of_two(name, case, limits):
    for limit in limits:
        slower = 1 - share_within(modelled(name, case), limit)
        assert 0.5 < slower / (1 - measured(name, case)[limit]) < 2, limit


def test_abandoned_requests_reach_the_server_as_often():
    name, case = "tls-rtt100-loss30", "abandoned_request"
    reached = sum(map(math.isfinite, modelled(name, case))) / len(modelled(name, case))
    assert 0.5 < reached / measured(name, case)[120] < 2
