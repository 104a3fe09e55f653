"""A run on a target says how long it takes and what it cannot show, and ends once it is decided."""

from dataclasses import replace

import pytest

from chaoslab.engines.live.channel import Assignment
from chaoslab.features.run.prepare_target import forecast
from chaoslab.plan.spec import RunSpec
from chaoslab.plan.timing import turns
from chaoslab.scenario.load import load, parse, with_devices, with_stacks
from chaoslab.target_file.load import parse_target
from chaoslab.target_file.model import Preflight
from chaoslab_reports.checker.run import assess
from flawed_api import FlawedApi
from lab.features.verify.verifying import play_together
from lab.systems.target.virtual_target import against

TARGET = parse_target(FlawedApi().target("http://127.0.0.1:9", executions=False), "api.toml")


def spec_of(scenario, took, strategy="default"):
    spec = RunSpec(with_devices(scenario, 4), strategy, "live")
    return spec.against(TARGET, Preflight(took, "completed"), "salt")


def played(api, text, strategy="default"):
    spec = spec_of(parse(f'duration = "10m"\n{text}', "test"), api.job_s, strategy)
    return assess(against(api, lambda scheduler: play_together([spec], scheduler))["test"])


def test_it_stops_once_every_tap_has_its_result():
    run = played(FlawedApi(), 'devices = { operations = 2, think = "20s" }')
    assert (run.verdict, run.metrics["shown"]) == ("pass", 8)
    assert 26 < run.simulated_s < 30


def test_a_fault_that_is_never_reached_is_no_pass():
    run = played(FlawedApi(), 'faults = [{ kind = "nat-drop", at = "5m" }]')
    assert (run.verdict, run.simulated_s < 10) == ("inconclusive", True)


def test_it_waits_for_the_answer_to_a_repeated_submit():
    api = FlawedApi("no-key", submit_s=6, job_s=0.3)
    run = played(api, 'devices.tap_again_after = "5s"')
    assert run.metrics["duplicate_jobs"] == len(api.made) - 4 == 4


def test_a_result_that_may_yet_come_late_is_waited_for():
    run = played(FlawedApi(), 'faults = [{ kind = "nat-drop", at = "1s" }]', "as-advised")
    assert (run.simulated_s, run.verdict) == (600, "fail")


def test_an_error_on_the_screen_is_judged_by_the_jobs_end():
    text = 'faults = [{ kind = "outage", at = "1s", for = "1s" }]\nstrategies.x.follow_retries = 0'
    run = played(FlawedApi(job_s=20), text, "x")
    assert (run.metrics["wrong_outcome"], run.simulated_s < 25) == (4, True)


@pytest.mark.parametrize(
    ("name", "took", "warning", "time"),
    [
        ("nat-drop", 3, "'nat-drop at 15 s' cannot meet a job that takes 3.0 s", "about 25 s"),
        ("nat-drop", 25, None, "about 1 min 40 s"),
        ("nat-drop", 180, "ends after 3 min, too soon for a job that takes 180.0 s", "about 8 min"),
        ("app-kill", 3, None, "about 6 h"),
    ],
)
def test_the_forecast_goes_by_the_job_that_was_timed(name, took, warning, time):
    *warnings, last = forecast([spec_of(load(name), took)])
    assert [warning in each for each in warnings] == [True] * bool(warning)
    assert last.startswith(f"This should take {time}.")


def test_each_run_with_a_restart_has_the_target_to_itself():
    calm, restart = (spec_of(load(name), 3) for name in ("calm", "server-restart"))
    assert turns([restart, calm, restart, calm]) == [[1, 3], [0], [2]]
    assert turns([replace(restart, target=None)] * 2) == [[0, 1]]


def test_the_devices_process_gets_the_options_and_the_preflight():
    spec = spec_of(with_stacks(load("calm"), http="2", mobile="okhttp"), 3)
    there = Assignment.of(spec, {}).spec()
    assert (there.scenario.stack_keys, there.preflight) == (
        spec.scenario.stack_keys,
        spec.preflight,
    )
