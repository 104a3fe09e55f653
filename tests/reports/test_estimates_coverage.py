"""The 95% intervals hold the truth about that often, among few devices that fare unalike."""

import math
import random
from statistics import NormalDist
from types import SimpleNamespace

import pytest

from chaoslab_reports.estimates import estimate

SAMPLES = 400
EVENTS = 40  # for each device

# How each device's own share is drawn, and the mean of that.
POPULATIONS = {
    "evenly spread": (lambda draw: draw.random(), 0.5),
    "skewed": (lambda draw: draw.betavariate(0.2, 1.8), 0.1),
    "one in five hit hard": (lambda draw: 0.9 if draw.random() < 0.2 else 0.02, 0.196),
    "one in ten hit": (lambda draw: 0.5 if draw.random() < 0.1 else 0.02, 0.068),
}


def bands(metric, devices, operations_of):
    """Of stand-ins for runs, since assessing so many histories would take minutes."""
    draw, start = random.Random(1), SimpleNamespace(devices=range(devices))
    for _ in range(SAMPLES):
        operations = [
            SimpleNamespace(device=device, **fields)
            for device in start.devices
            for fields in operations_of(draw)
        ]
        run = SimpleNamespace(metrics={metric: 0}, start=start, operations=operations)
        yield estimate(metric, [run])


def coverage(found, truth):
    return sum(band.low <= truth <= band.high for band in found) / SAMPLES


@pytest.mark.parametrize("devices", [4, 10])
@pytest.mark.parametrize("population", POPULATIONS)
def test_a_share_of_events(population, devices):
    own_share, truth = POPULATIONS[population]

    def operations_of(draw):
        share, made = own_share(draw), draw.randint(EVENTS // 2, EVENTS * 2)
        seen = sum(draw.random() < share for _ in range(made))
        return [{"progress_seen": seen, "progress_made": made}]

    found = list(bands("progress_seen", devices, operations_of))
    assert coverage(found, truth) >= 0.94
    # Not by being wide: no wider than if all of a device's events always fared alike.
    assert sum(band.high - band.low for band in found) / SAMPLES < {4: 0.7, 10: 0.5}[devices]


@pytest.mark.parametrize("devices", [4, 10])
@pytest.mark.parametrize("population", POPULATIONS)
def test_a_share_of_operations_with_several_to_a_device(population, devices):
    own_share, truth = POPULATIONS[population]

    def operations_of(draw):
        share = own_share(draw)
        return [{"duplicates": draw.random() < share, "is_open": False} for _ in range(10)]

    assert coverage(bands("duplicate_jobs", devices, operations_of), truth) >= 0.94


@pytest.mark.parametrize("devices", [4, 10])
@pytest.mark.parametrize("rank", [50, 99])
@pytest.mark.parametrize("slow", ["by degrees", "one in five"])
def test_a_percentile_of_messages(slow, rank, devices):
    if slow == "by degrees":
        truth = NormalDist(10, math.sqrt(2)).inv_cdf(rank / 100)
    else:
        truth = {50: NormalDist(10).inv_cdf(0.5 / 0.8), 99: NormalDist(20).inv_cdf(0.95)}[rank]

    def operations_of(draw):
        usual = draw.gauss(10, 1) if slow == "by degrees" else draw.choice([10, 10, 10, 10, 20])
        delays = [draw.gauss(usual, 1) for _ in range(EVENTS)]
        return [{"up": SimpleNamespace(delays=delays, awaited=0)}]

    assert coverage(bands(f"send_p{rank}_s", devices, operations_of), truth) >= 0.94
