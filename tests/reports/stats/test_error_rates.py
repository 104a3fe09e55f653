"""A short form of the simulation behind docs/results/data/error-rates.csv."""

import pytest
from tools.error_rates import CASES, share_called_worse

TRIALS = 150
MOST_ALARMS = 0.05 + 2.5 * (0.05 * 0.95 / TRIALS) ** 0.5
LEAST_POWER = {"paired": 0.9, "unpaired": 0.4, "intervals": 0.15}


@pytest.mark.parametrize("same_plan", [False, True])
@pytest.mark.parametrize(("figure", "form"), CASES)
def test_false_alarms_are_as_rare_as_is_claimed(figure, form, same_plan):
    share = share_called_worse(figure, form, worse=False, same_plan=same_plan, trials=TRIALS)
    assert share <= (0.02 if form == "intervals" else MOST_ALARMS)


@pytest.mark.parametrize(("figure", "form"), CASES)
def test_a_real_change_is_found(figure, form):
    share = share_called_worse(figure, form, worse=True, same_plan=True, trials=TRIALS)
    if (figure, form) == ("p99", "intervals"):
        assert share == 0  # 100 devices give a p99 no upper bound
    else:
        assert share >= LEAST_POWER[form]
