"""`sim` against `live`, and the comparison itself on results that are wrong on purpose."""

import math
from dataclasses import replace

import pytest
from tools.results import tables
from tools.validate.engines import table
from tools.validate.engines.__main__ import check, report
from tools.validate.engines.comparison import OUTCOMES, compare
from tools.validate.engines.cuts import full_cuts
from tools.validate.engines.play import Pair

from chaoslab.engines.sim.engine import simulate
from chaoslab.plan.selection import HEADLINE
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab.scenario.write import write_scenario
from chaoslab_reports.checker.run import assess
from lab_runs import needs_toxiproxy
from published import published_columns, published_conditions


def pair_of(rest, other_seed=1):
    scenario = parse(f'duration = "2m"\n[devices]\ncount = 20\n{rest}', "test")
    runs = [assess(simulate(RunSpec(scenario, "default", "sim", n))) for n in (1, other_seed)]
    return Pair(scenario, *runs)


@pytest.fixture(scope="module")
def calm():
    return pair_of("")


@pytest.fixture(scope="module")
def lossy():
    """The plan has no ranges, so the two seeds differ only in their luck."""
    return pair_of('[network]\nloss = "30%"', other_seed=2)


def spoilt(pair, **changes):
    return pair._replace(live=replace(pair.live, **changes))


def with_operations(pair, count, **changes):
    operations = pair.live.operations
    changed = [replace(each, **changes) for each in operations[:count]]
    return spoilt(pair, operations=changed + operations[count:])


def with_notice(run, seconds):
    operations = [replace(each, notice_s=seconds) for each in run.operations]
    return replace(run, operations=operations, metrics=run.metrics | {"notice_p50_s": seconds})


def with_requests(pair, more):
    parts = pair.live.by_device["requests"].items()
    requests = {device: (sent + more, size) for device, (sent, size) in parts}
    return spoilt(pair, by_device=pair.live.by_device | {"requests": requests})


@pytest.mark.programs
def test_the_short_form_agrees(tmp_path):
    needs_toxiproxy()
    comparisons = check(tmp_path, tmp_path / "runs", short=True)
    assert {each.pair.live.start.engine for each in comparisons} == {"live"}
    assert all(
        each.pair.sim.checks and not each.pair.sim.metrics["undecided"] for each in comparisons
    )
    assert len(tables.read(tmp_path / "engines.csv")) == len(comparisons)
    on_time = [each for each in comparisons if not each.pair.lag_s]
    assert report(on_time) == 0
    if not on_time:
        pytest.skip("the machine was too busy for any live run to count")


def test_the_full_form_has_every_headline_scenario_in_under_four_minutes():
    cuts = [parse(write_scenario(each), each.name) for each in full_cuts()]
    assert tuple(each.name for each in cuts) == HEADLINE
    assert all(each.duration < 240 and each.expect for each in cuts)


def test_equal_runs_agree_and_so_do_runs_that_differ_by_luck(calm, lossy):
    assert compare(calm).disagreements == compare(lossy).disagreements == []
    assert lossy.sim.metrics != lossy.live.metrics


def test_another_verdict_fails_the_check_and_shows_in_the_table(calm, tmp_path):
    comparison = compare(spoilt(calm, verdict="fail"))
    assert report([compare(calm), comparison]) == 1
    table.write(tmp_path / "engines.csv", [compare(calm), comparison])
    rows = tables.read(tmp_path / "engines.csv")
    assert [row["agreement"] for row in rows] == ["agrees", "DIFFERS: verdict"]
    assert (rows[1]["live_verdict"], rows[1]["sim_shown"]) == ("fail", 20)
    assert list(rows[0]) == published_columns("engines.csv") == published_columns("nginx-runs.csv")
    assert table.conditions([comparison]).keys() == published_conditions("engines.csv")


@pytest.mark.parametrize(
    ("changes", "found"),
    [
        ({"outcome": "missed"}, {"shown", "missed_terminal"}),
        ({"jobs_created": 2}, {"duplicate_jobs"}),
        ({"progress_seen": 0}, {"progress"}),
    ],
)
def test_without_chance_one_operation_is_enough(calm, changes, found):
    assert set(compare(with_operations(calm, 1, **changes)).disagreements) == found


def test_with_chance_it_takes_many(lossy):
    assert compare(with_operations(lossy, 1, outcome="missed")).disagreements == []
    found = compare(with_operations(lossy, 15, outcome="missed")).disagreements
    assert {"shown", "missed_terminal"} <= set(found) & set(OUTCOMES)


def test_more_requests_disagree(calm, lossy):
    assert compare(with_requests(calm, 1)).disagreements == ["requests"]
    assert compare(with_requests(lossy, 2)).disagreements == ["requests"]


@pytest.mark.parametrize(
    ("sim", "live", "agrees"),
    [
        (0.05, 0.14, True),
        (0.05, 0.16, False),
        (20, 21.9, True),
        (20, 17.9, False),
        (math.inf, math.inf, True),
        (math.inf, 20, False),
        (20, None, False),
    ],
)
def test_notice_is_held_to_a_tenth_or_100_ms(calm, sim, live, agrees):
    pair = calm._replace(sim=with_notice(calm.sim, sim), live=with_notice(calm.live, live))
    assert compare(pair).disagreements == ([] if agrees else ["notice"])


def test_chance_does_not_excuse_any_notice(lossy):
    assert compare(lossy._replace(live=with_notice(lossy.live, 50))).disagreements == ["notice"]


def test_a_run_that_lagged_proves_nothing(calm):
    assert compare(calm._replace(lag_s=0.7)).disagreements == ["the lab lagged by 0.7 s"]
