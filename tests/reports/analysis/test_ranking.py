"""Which gaps one metric shows between strategies, and the title that is made of them."""

import math

import pytest

from chaoslab_reports.analysis.ranking import Ranking
from chaoslab_reports.history import events as h
from chaoslab_reports.render.sentences.chart_titles import rankings
from reports.made_up_histories import History
from reports.made_up_sweeps import around, matrix_of


def missing(strategy, count, size=500, **start):
    history = History(strategy=strategy, **start).operations(size - count)
    return history.operations(count, shown=None)


def waiting(strategy, waits):
    history = History(strategy=strategy)
    for wait in waits:
        history.operations(done=0, shown=None if wait == math.inf else wait)
    return history


def panels(metric, *histories):
    return [Ranking(row, metric) for row in matrix_of(histories).rows.values()]


def claims(metric, *histories):
    return [title.partition(": ")[2] for title in rankings(panels(metric, *histories))]


def test_two_of_500_against_none_is_a_tie():
    pair = missing("a", 2), missing("b", 0)
    (found,) = panels("missed_terminal", *pair)
    assert (found.front, found.behind, found.did_harm("a")) == (["a", "b"], [], False)
    assert claims("missed_terminal", *pair) == ["no clear difference"]


def test_more_seeds_find_a_gap_that_one_does_not():
    runs = [missing(s, n, 50, seed=seed) for seed in range(4) for s, n in (("a", 4), ("b", 0))]
    assert claims("missed_terminal", *runs[:2]) == ["no clear difference"]
    assert claims("missed_terminal", *runs)[0] == "b is lowest"
    assert claims("shown", *runs)[0] == "b is highest"


def test_nobody_is_named_unless_apart_from_all_the_rest():
    runs = missing("a", 0, 100), missing("b", 6, 100), missing("c", 15, 100)
    assert panels("missed_terminal", *runs)[0].gaps == [("a", "c")]
    assert claims("missed_terminal", *runs) == ["strategies differ"]


def test_a_gap_is_named_over_scenarios_only_if_it_never_turns_round():
    def scenario(name, a, b):
        return missing("a", a, 20, scenario=name), missing("b", b, 20, scenario=name)

    runs = *scenario("x", 0, 20), *scenario("y", 0, 0)
    assert claims("missed_terminal", *runs)[0] == "a is lowest in 1 of 2 scenarios"
    turned = claims("missed_terminal", *runs, *scenario("z", 20, 0))
    assert turned == ["strategies differ in 2 of 3 scenarios"]


def test_a_tie_is_not_claimed_for_a_scenario_with_nothing_to_compare():
    pair = missing("a", 0, 5), missing("b", 0, 5)
    found = claims("missed_terminal", *pair, missing("a", 0, 5, scenario="alone"))
    assert found == ["no clear difference where compared"]


def test_a_lead_that_came_with_harm_is_never_told_without_it():
    runs = waiting("quick", [*around(1), math.inf]), waiting("sure", around(9))
    assert claims("wait_p50_s", *runs) == ["quick is lowest, but did harm", "strategies differ"]


@pytest.mark.parametrize(("size", "gaps"), [(2, []), (40, [("a", "b")])])
def test_a_p99_with_no_upper_bound_is_compared_by_its_devices(size, gaps):
    (found,) = panels("wait_p99_s", waiting("a", around(2, size)), waiting("b", around(20, size)))
    assert found.readings["a"].estimate.high == math.inf
    assert found.gaps == gaps


def test_a_figure_from_one_seed_ranks_nobody():
    assert claims("peak_rps", missing("a", 0, 5), missing("b", 0, 90)) == [
        "no intervals, so no ranking"
    ]


def test_a_cost_that_was_not_recorded_has_no_value():
    assert panels("connections", missing("a", 0, 5))[0].readings == {}


def test_a_storm_is_never_crowned_for_its_time():
    storm = waiting("storm", around(1))
    storm.add(*(h.Attempted(at, "d0-1", "status", at, "502", ok=False) for at in range(1, 30)))
    (found,) = panels("wait_p50_s", storm, waiting("calm", around(9)))
    assert found.gaps == []
