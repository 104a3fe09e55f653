"""Loss in bursts."""

import math
from functools import partial
from itertools import groupby
from random import Random
from statistics import mean

import pytest

from chaoslab.network.path import Conditions, GilbertLoss
from link_bench import Bench, BenchWithRelay, seconds_until


@pytest.mark.parametrize(("loss", "burst"), [(0.3, 0.2), (0.05, 1.0), (0.8, 0.5)])
def test_bad_spells_have_the_mean_length_and_fill_the_share(loss, burst):
    spells, step = GilbertLoss(Random(1), loss, burst), burst * (1 - loss) / 25
    seen = [spells.is_bad(tick * step) for tick in range(400_000)]
    lengths = [len(list(run)) * step for bad, run in groupby(seen) if bad]
    assert mean(seen) == pytest.approx(loss, rel=0.12)
    assert mean(lengths) == pytest.approx(burst, rel=0.12)


def test_a_link_may_begin_in_a_bad_spell():
    random = Random(1)
    first = [GilbertLoss(random, 0.3, 60).is_bad(0) for _ in range(5000)]
    assert mean(first) == pytest.approx(0.3, abs=0.03)


def test_both_directions_are_lost_together_at_the_device():
    bench, up, down = Bench(), set(), set()
    bench.lose(0.3, burst=0.2)
    for tick in range(2000):
        bench.path.carry(False, 0, 0.5, lambda tick=tick: down.add(tick))
        bench.run(0.05)
        bench.path.carry(True, 0, 0.5, lambda tick=tick: up.add(tick))
        bench.run(1)
    assert up == down
    assert len(up) / 2000 == pytest.approx(0.7, abs=0.04)


@pytest.mark.parametrize(("loss", "arrivals"), [(0, 1), (1, 0)])
def test_no_loss_and_total_loss_have_no_spells(loss, arrivals):
    bench, arrived = Bench(), []
    bench.lose(loss, burst=0.2)
    bench.path.carry(True, 0, 0.5, lambda: arrived.append(True))
    bench.run(1)
    assert len(arrived) == arrivals


def test_a_change_of_round_trip_does_not_end_a_spell():
    bench, arrived = Bench(), []
    for tick in range(100):
        bench.path.conditions = Conditions(tick / 1000, 0.5, loss_burst=1e6)
        bench.path.carry(True, 0, 0.5, lambda: arrived.append(True))
    bench.run(1)
    assert len(arrived) in (0, 100)


def test_a_relayed_link_meets_the_same_bursts():
    def requests(make, relayed):
        random, seconds = Random(1), []
        for _ in range(2000):
            bench = make(random=random, relayed=relayed, tls=True)
            bench.lose(0.3, burst=0.2)
            bench.answer(bytes(300))
            seconds.append(seconds_until(bench.connect(bytes(400)), bench.app, 300))
        return [mean(each < limit for each in seconds) for limit in (0.35, 0.9, 1.5, 3, math.inf)]

    assert requests(BenchWithRelay, True) == pytest.approx(requests(Bench, False), abs=0.05)


def test_a_packet_has_the_same_draw_whatever_the_loss_was_before():
    def losses(loss_before):
        path, lost = Bench(loss=loss_before, random=Random(3)).path, []
        for number in range(60):
            if number == 30:
                path.conditions, lost = Conditions(0.1, 0.5), []
            path.carry(True, 0, 0.5, lambda: None, partial(lost.append, number))
        return lost

    assert losses(0.0) == losses(0.2) != []
