"""From forced faults and their rates to the people harmed in a day."""

import math

import pytest
from msgspec.structs import replace

from chaoslab.config.times import Range
from chaoslab.engines.sim.engine import simulate
from chaoslab.errors import UsageError
from chaoslab.faults.record import Fault
from chaoslab.features.advise import sizing
from chaoslab.features.advise.forecast import Case, cases_of, forecast
from chaoslab.features.advise.rates import FAULTS
from chaoslab.features.advise.settings import Settings
from chaoslab.features.advise.trials import Option, job_settings, scenario_of, trial_specs
from chaoslab.features.advise.workload import WorkloadOptions, read_workload
from chaoslab.plan.spec import RunSpec
from chaoslab_reports.checker.run import assess

SSE = Settings(transport="sse", http="1.1", heartbeat=15.0, watchdog=35.0)
OPTION = Option("recommended", SSE)


def workload(rates, **options):
    """Only the faults of `rates` happen."""
    every = [f"{fault}={rates.get(fault, 'never')}" for fault in FAULTS]
    usual = {"job": "99s..101s", "app": "mobile", "per_day": "10000", "rtt": "0s"}
    return read_workload(WorkloadOptions(**usual | options, rate=every))


def cases(harmed, of=100, harm="never_shown", kind="mobile", job=100.0):
    """The harmed are those whose fault came nearest the job's end."""
    return [
        Case(kind, frozenset([harm] * (n < harmed)), 1.0, job, job * (n + 0.5) / of)
        for n in range(of)
    ]


def forecast_of(own, met, job=None):
    return forecast(own, OPTION, job or own.job, {"calm": cases(0)} | met)


def test_harm_is_weighted_by_the_rate_and_by_the_mix():
    own = workload({"lost-response": "2%"}, app="70% mobile")
    met = cases(50, harm="duplicated") + cases(10, harm="duplicated", kind="web")
    found = forecast_of(own, {"lost-response": met, "calm": cases(0) + cases(0, kind="web")})
    assert found.harmed.value == found.by_harm["duplicated"] == pytest.approx(140 * 0.5 + 60 * 0.1)
    assert 55 < found.harmed.low < found.harmed.value < found.harmed.high < 95


def test_none_harmed_still_has_an_upper_bound():
    found = forecast_of(workload({"nat-drop": "10%"}), {"nat-drop": cases(0)})
    assert (found.harmed.value, found.harmed.low, found.is_unclear) == (0, 0, False)
    assert found.harmed.high == pytest.approx(37, abs=1)
    assert found.unseen == pytest.approx(333, abs=1)


@pytest.mark.parametrize("met", [[], cases(100, harm="undecided")])
def test_what_was_untested_or_undecided_is_not_safe(met):
    found = forecast_of(workload({"nat-drop": "10%"}), {"nat-drop": met})
    assert found.is_unclear
    assert (found.harmed.low, found.harmed.value) == pytest.approx((0, 1000))


def test_harm_with_no_fault_counts_for_everyone():
    found = forecast_of(workload({}), {"calm": cases(3, harm="late")})
    assert found.harmed.low < found.by_harm["late"] == pytest.approx(300)


def test_a_fault_that_met_nothing_gives_no_cases():
    own = workload({"nat-drop": "10%"}, job="1s", rtt="100ms")
    late = Fault("nat-drop", Range.exactly(30.0))
    spec = RunSpec(scenario_of(own, SSE, job_settings(own, own.job), late), "default")
    assert cases_of(own, "nat-drop", spec, assess(simulate(spec))) == []


def test_a_later_handover_undoes_a_drop():
    own = workload({"nat-drop": "every 100s", "handover": "every 50s"})
    found = forecast_of(own, {"nat-drop": cases(100), "handover": cases(0)})
    assert found.harmed.value == pytest.approx(10_000 * (1 - math.exp(-3)) / 3, rel=0.01)


def test_a_shorter_job_stands_for_the_end_of_a_long_one():
    """Only a drop in the last 10 s does harm, so the job's length does not matter."""
    own = workload({"nat-drop": "every 1000s"}, job="990s..1010s")
    found = forecast_of(own, {"nat-drop": cases(10)}, Range(99.0, 101.0))
    assert found.harmed.value == pytest.approx(100, rel=0.02)


def test_the_forecast_agrees_with_faults_that_come_at_their_rates():
    rates = {"nat-drop": "40%", "handover": "50%"}
    own = workload(rates, job="59s..61s", patience="20s", progress="0", rtt="100ms", loss="0%")
    option = Option("as-advised", SSE)
    met = {
        situation: cases_of(own, situation, spec, assess(simulate(spec)))
        for situation, spec in trial_specs(own, [option], own.job, devices=50, seed=1)
    }
    expected = forecast(own, option, own.job, met).harmed
    during = Range(0.0, 60.4)
    faults = Fault("nat-drop", during, share=0.4), Fault("handover", during, share=0.5)
    direct = scenario_of(own, SSE, job_settings(own, Range.exactly(60.0)), *faults, count=400)
    run = assess(simulate(RunSpec(direct, "as-advised", seed=2)))
    harmed = 10_000 * sum(bool(each.harms) for each in run.operations) / len(run.operations)
    assert harmed == pytest.approx(expected.value, rel=0.15)
    assert expected.high < 3500  # with no credit for handovers, it would be nearly 4,000


@pytest.mark.parametrize(
    ("options", "shortened"),
    [
        ({"job": "2m"}, False),
        ({"job": "12h"}, True),
        ({"job": "12h", "messages": "every 3h"}, True),
        ({"messages": "10/s", "direction": "both"}, True),
    ],
)
def test_the_sample_fits_the_budget(options, shortened):
    own = read_workload(WorkloadOptions(**options))
    tried = [OPTION, Option("other", replace(SSE, transport="long-poll"))] * 3
    sample = sizing.sample_for(own, tried, None)
    assert (sample.job != own.job) == shortened
    assert 12 <= sample.devices <= sizing.BUDGET / sizing.work_per_device(own, tried, sample.job)
    assert job_settings(own, sample.job).events_in(sample.job.low) > 0
    with pytest.raises(UsageError, match=r"^--devices: "):
        sizing.sample_for(own, tried, 100_000)
