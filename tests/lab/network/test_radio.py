"""The radio model, against sums worked out from the figures."""

import pytest

from chaoslab.network.radio import RadioMeter
from lab_runs import one_device

WAKE, BURST, TAIL = 0.26 * 1.21, 0.1 * 1.2, 10 * 1.06


def joules(*packets):
    meter = RadioMeter()
    for now, size, up in packets:
        meter.count(size, now, up=up)
    return meter.joules()


def test_a_radio_that_never_woke_spent_nothing():
    assert joules() == 0


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([5], WAKE + BURST + TAIL),
        ([5, 5, 5], WAKE + BURST + TAIL),
        ([5, 5.05], WAKE + 0.05 * 1.2 + BURST + TAIL),
        ([0, 4.1], WAKE + 2 * BURST + 4 * 1.06 + TAIL),
        ([0, 11], 2 * (WAKE + BURST + TAIL)),
        ([0, 3600], 2 * (WAKE + BURST + TAIL)),
    ],
)
def test_energy_follows_the_timing(times, expected):
    assert joules(*((at, 0, True) for at in times)) == pytest.approx(expected)


def test_a_megabit_costs_more_up_than_down():
    base = joules((0, 0, True))
    assert joules((0, 125_000, True)) - base == pytest.approx(0.438)
    assert joules((0, 125_000, False)) - base == pytest.approx(0.052)


def test_a_scenario_sets_the_figures():
    radio = '[radio]\nwake = "0s"\ntransfer_power = "1 W"\ntail_power = "1 W"\ntail = "{}"'
    short, long = (one_device(radio.format(tail), duration="30s") for tail in ("5s", "8s"))
    # An event every 2 s keeps it up from the tap to the end at 20.3 s, and one tail follows.
    assert short["radio_joules"] == pytest.approx(20.3 + 0.1 + 5, abs=0.1)
    assert long["radio_joules"] - short["radio_joules"] == pytest.approx(3)
