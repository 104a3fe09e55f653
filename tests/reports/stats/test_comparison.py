"""The rule for "is A worse than B", on cases whose answer is known."""

import math
from itertools import combinations
from random import Random

import pytest

from chaoslab_reports.stats.comparison import (
    Margin,
    can_be_significant,
    compare_counts,
    compare_estimates,
    compare_paired,
    compare_unpaired,
    p_value_of_higher,
)
from chaoslab_reports.stats.confidence import Estimate

SECOND = Margin(absolute=1)
FORMS = {
    "paired": lambda a, b, size: compare_paired([a] * size, [b] * size, SECOND),
    "unpaired": lambda a, b, size: compare_unpaired(a, b, [([a] * size, [b] * size)], SECOND),
    "estimates": lambda a, b, size: compare_estimates(
        *(Estimate(x, x - 4 / size, x + 4 / size) for x in (a, b)), SECOND
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("a", "b", "size", "result"),
    [
        (7, 5, 20, "worse"),
        (5, 7, 20, "better"),
        (6, 5, 20, "worse"),
        (5.9, 5, 2000, "within the margin"),
        (7, 5, 2, "not significant"),
        (5, 7, 2, "not significant"),
    ],
)
def test_a_gap_must_reach_the_margin_and_be_significant(form, a, b, size, result):
    found = FORMS[form](a, b, size)
    assert (found.result, found.a, found.b) == (result, pytest.approx(a), b)


def test_the_p_value_is_fishers():
    assert p_value_of_higher([([1] * 4, [0] * 4)]) == pytest.approx(1 / 70)
    assert p_value_of_higher([([0, 1, 1, 1], [0, 0, 0, 1])]) == pytest.approx(17 / 70)
    assert p_value_of_higher([([math.inf], [0])] * 3) == pytest.approx(1 / 8)
    assert p_value_of_higher([([1, 1], [1, 1]), ([9], [])]) == 1
    assert compare_counts((3, 4), (1, 4)).p_value == pytest.approx(17 / 70)
    assert compare_counts((0, 4), (4, 4)).result == "better"
    assert [can_be_significant([(n, n)], 0.05) for n in (2, 3)] == [False, True]


def test_for_pairs_it_is_the_sign_test():
    assert compare_paired([2] * 9 + [0], [1] * 10).p_value == pytest.approx(11 / 1024)


def test_slight_changes_do_not_outvote_large_ones():
    assert compare_paired([30] * 10 + [9.99] * 30, [10] * 40, SECOND).result == "worse"


def test_never_is_worse_than_any_time_and_ties_with_itself():
    never, soon = Estimate(*[math.inf] * 3), Estimate(1, 0, 2)
    assert compare_estimates(never, soon, SECOND).result == "worse"
    assert compare_estimates(never, never, SECOND).result == "within the margin"
    assert compare_estimates(never, soon, higher_is_better=True).result == "better"


@pytest.mark.parametrize("size", [3, 7])
def test_no_p_value_is_understated_over_every_way_to_split_the_devices(size):
    random = Random(size)
    values = [random.choice([0, 0, 1, random.random(), math.inf]) for _ in range(14)]
    p_values = sorted(
        p_value_of_higher(
            [([values[i] for i in new], [v for i, v in enumerate(values) if i not in new])]
        )
        for new in combinations(range(14), size)
    )
    assert all(p >= rank / len(p_values) - 1e-9 for rank, p in enumerate(p_values, 1))
