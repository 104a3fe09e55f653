"""Every built-in scenario meets its expectations, with as few devices as will show them."""

import pytest

from chaoslab.engines.sim.engine import simulate
from chaoslab.plan.selection import select_runs
from chaoslab.scenario.load import built_in_names, load
from chaoslab_reports.checker.run import assess

DEVICES = {
    "battery": 1,
    "battery-http2": 1,
    "chatty": 2,
    "chatty-http2": 1,
    "fast-sync": 12,
    "fresh-connection": 4,
    "handover": 5,
    "hidden-tab": 4,
    "hold-ceiling": 50,
    "ping-energy": 1,
    "ping-interval": 6,
    "ping-resend": 2,
    "polling-storm": 8,
    "remedies-mobile": 3,
    "remedies-web": 3,
    "thundering-herd": 300,
    "unannounced-handover": 4,
    "upload-suspend": 2,
}


# tests/backends/test_sqs.py has the one that needs a real program at every point.
@pytest.mark.parametrize("name", sorted(set(built_in_names()) - {"visibility-timeout"}))
def test_a_built_in_scenario_meets_its_expectations(name):
    specs = select_runs([name], [], engine="sim", seeds=[1], devices=DEVICES.get(name, 20))
    # tests/backends has the points that need real programs.
    specs = [spec for spec in specs if spec.scenario.server.workers == "pool"]
    runs = [assess(simulate(spec)) for spec in specs]
    unmet = [(r.start.scenario, r.start.strategy, r.reasons) for r in runs if r.reasons]
    assert unmet == []
    assert "pass" in {run.verdict for run in runs}


@pytest.mark.parametrize("name", built_in_names())
def test_every_compared_strategy_has_an_expectation(name):
    scenario = load(name)
    for point in scenario.points or [scenario]:
        covered = {each for expect in point.expect for each in expect.strategies or point.compare}
        assert covered >= set(point.compare), point.name
