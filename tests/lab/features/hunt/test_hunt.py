"""The hunt finds what is there, and nothing else."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from chaoslab.engines.sim import pool
from chaoslab.errors import LabError, UsageError
from chaoslab.features.hunt import search, trial
from chaoslab.features.hunt.draw import blank_schedule, choices_of, draw_schedule
from chaoslab.features.hunt.run import hunt_for_harm
from chaoslab.features.hunt.shrink import shrink
from chaoslab.scenario.load import load, parse
from chaoslab.scenario.write import write_scenario
from lab_runs import chaoslab, fault, play, try_in_turn

OWN = """
duration = "1m"
patience = "70s"
server.heartbeat = "10s"
network.loss = "90%"
strategies.no-key.idempotency_key = false
strategies.forgetful.persist = false
strategies.'our "app"'.base = "forgetful"
"""
DRAWN = ("devices", "job", "faults", "network")


def hunt(strategy, out, scenario=None, schedules=200, seed=1, **fixed):
    return hunt_for_harm(
        strategy, scenario and str(scenario), schedules=schedules, seed=seed, out=out, **fixed
    )


def schedule(strategy, text):
    written = parse(f'duration = "9m"\n{text}', "test")
    blank = blank_schedule(written, strategy)
    return replace(blank, **{key: getattr(written, key) for key in DRAWN})


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.toml").write_text(OWN)
    return tmp_path / "own.toml"


@pytest.mark.parametrize("strategy", ["naive", "as-advised", "no-key", 'our "app"'])
def test_a_missing_safeguard_is_found_and_shrunk_to_a_file_that_fails(strategy, own, tmp_path):
    assert hunt(strategy, tmp_path, own) == 1
    found = load(str(tmp_path / "found.toml"))
    assert (found.devices.count, len(found.faults), found.compare) == (1, 1, (strategy,))
    assert found.strategies[strategy] == load(str(own)).strategies[strategy]
    assert (found.patience, found.server.heartbeat, found.network.loss) == (70, 10, 0)
    assert play(found.source, strategy).run.verdict == "fail"
    cured = write_scenario(replace(found, compare=("default",)))
    assert play(cured).run.verdict == "pass"


def test_default_survives_and_an_earlier_case_is_removed(tmp_path, capsys):
    assert hunt("naive", tmp_path) == 1
    assert hunt("default", tmp_path, schedules=60) == 0
    assert not (tmp_path / "found.toml").exists()
    said = capsys.readouterr().out
    assert "survived 60 schedules" in said
    assert 50 < int(re.search(r"operation in (\d+) of them", said)[1]) < 60


def test_the_manuals_strategy_is_caught_and_the_printed_command_fails(tmp_path):
    page = (Path(__file__).parents[4] / "docs/how-to/find-weak-spots.md").read_text("utf-8")
    (tmp_path / "ours.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    options = ("--scenario", "ours.toml", "--strategy", "our-app", "--seed", 7, "--out", "x")
    done = chaoslab("hunt", *options, cwd=tmp_path)
    assert (done.returncode, "0%" in done.stderr, "Outcome: " in done.stdout) == (1, True, True)
    assert done.stdout.endswith("Replay: chaoslab run x/found.toml\n")
    assert (
        chaoslab("run", "x/found.toml", "--out", "x", "--no-report", cwd=tmp_path).returncode == 1
    )
    assert (tmp_path / "x" / "found.toml").exists()


def test_the_cores_do_not_change_the_case(tmp_path, monkeypatch):
    for cores in (1, 3):
        monkeypatch.setattr(pool, "_cores", lambda cores=cores: cores)
        assert hunt("as-advised", tmp_path / str(cores)) == 1
    assert len({file.read_text() for file in tmp_path.glob("*/found.toml")}) == 1


def test_bad_input_is_refused_and_no_file_of_the_users_is_lost(tmp_path):
    with pytest.raises(UsageError, match='Did you mean "naive"'):
        hunt("niave", tmp_path)
    (tmp_path / "found.toml").write_text("mine")
    with pytest.raises(UsageError, match="in the way"):
        hunt("naive", tmp_path)
    assert (tmp_path / "found.toml").read_text() == "mine"


def test_a_hunt_in_which_no_fault_bit_is_no_pass(tmp_path):
    blank = schedule("default", "")
    tried = ((seed, trial.try_schedule(draw_schedule(blank, seed, 1))) for seed in range(200))
    seed = next(seed for seed, each in tried if not each.met_a_fault)
    with pytest.raises(LabError, match="no fault had any effect"):
        hunt("default", tmp_path, schedules=1, seed=seed)


def test_shrinking_keeps_only_the_fault_that_matters():
    faults = fault("offline", "1s", "2s") + fault("nat-drop", "9.37s") + fault("outage", "4s", "1s")
    text = f'devices = {{count = 3, kind = "mobile"}}\njob.duration = "17s..23s"\n{faults}'
    shrunk = shrink(trial.try_schedule(schedule("as-advised", text))).schedule
    assert shrunk.devices.count == 1
    assert [(each.kind, each.at) for each in shrunk.faults] == [("nat-drop", (1, 1))]


def test_an_undecided_schedule_runs_longer_or_is_reported(monkeypatch):
    monkeypatch.setattr(trial, "time_needed", lambda *_: 10.0)
    longer, endless = (
        trial.try_schedule(schedule("default", f'devices.count = 1\njob.duration = "{job}"'))
        for job in ("30s", "5m")
    )
    assert (longer.schedule.duration, longer.problem) == (40, "")
    assert "undecided" in endless.problem


@pytest.mark.parametrize(("after_faults", "outcome"), [("false", "missed"), ("true", "shown")])
def test_patience_can_wait_for_the_faults_to_heal(after_faults, outcome):
    slow = fault("network", "1s", "2m", 'rtt = "50s"')
    top = f'duration = "9m"\npatience = "20s"\npatience_after_faults = {after_faults}\n'
    assert play(f"{top}devices.count = 1\n{slow}").outcomes == [outcome]


@pytest.mark.parametrize("strategy", ["default", "long-poll"])
@pytest.mark.parametrize("kind", ["web", "mobile"])
def test_dead_idle_connections_do_not_cost_a_watchdog_each(strategy, kind):
    devices = f'count = 1, kind = "{kind}", operations = 3, overlap = true, think = "0s"'
    text = f'duration = "9m"\ndevices = {{{devices}, tap_again_after = "0s"}}\n'
    for operations in ("1", "3"):
        tried = text.replace("operations = 3", f"operations = {operations}")
        assert set(play(tried + fault("nat-drop", "4.9s"), strategy).outcomes) == {"shown"}


def dropped_as_it_ends(strategy, devices, top='patience = "40s"', more=""):
    """On HTTP/2, a watchdog takes 35 s over this. Chromium needs 45 s, and Firefox 66 s."""
    text = f"""
        {top}
        network.http = "2"
        job = {{ duration = "5s", progress_events = 20 }}
        devices = {{ {devices} }}
        strategies.pinging = {{ base = "watchdog-only", ping = "10s" }}
        strategies.slow.watchdog = "60s"
        strategies.keyless.idempotency_key = false
    """
    return schedule(strategy, text + more + fault("nat-drop", "5s"))


CHROMIUM = 'count = 1, kind = "web"'
FIREFOX = f'{CHROMIUM}, browser = "firefox"'
LOST_RESPONSE = fault("lost-response", "0s", "0.3s")


@pytest.mark.parametrize(
    "harmful",
    [
        dropped_as_it_ends("watchdog-only", CHROMIUM),
        dropped_as_it_ends("watchdog-only", FIREFOX),
        dropped_as_it_ends("pinging", FIREFOX),
        dropped_as_it_ends("slow", CHROMIUM),
        dropped_as_it_ends("slow", FIREFOX),
        dropped_as_it_ends("default", CHROMIUM, 'patience = "30s"'),
        dropped_as_it_ends("keyless", f'{CHROMIUM}, tap_again_after = "1s"'),
        dropped_as_it_ends("pinging", 'count = 2, mobile = "react-native"', 'patience = "9s"'),
    ],
    ids=[
        "asks for no remedy",
        "does not use Firefox's",
        "asks for another than Firefox's",
        "late even with the remedy",
        "late though it has the remedy",
        "too little patience for any",
        "also duplicated",
        "late on a phone too",
    ],
)
def test_other_harm_cannot_hide_behind_a_pages_lack_of_a_remedy(harmful, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_cores", lambda: 1)
    monkeypatch.setattr(search, "_try_number", partial(try_in_turn, [harmful]))
    monkeypatch.setattr("chaoslab.features.hunt.shrink._plainer", lambda *_: ())
    assert hunt("default", tmp_path, schedules=1) == 1
    assert [file.name for file in tmp_path.glob("*.toml")] == ["found.toml"]


def test_harm_that_has_a_remedy_does_not_shrink_into_harm_that_has_none():
    harmful = dropped_as_it_ends("keyless", f'{CHROMIUM}, tap_again_after = "1s"')
    assert "duplicated" in shrink(trial.try_schedule(harmful)).harmed.harms


def test_harm_with_no_remedy_is_counted_apart_and_its_example_replays(
    tmp_path, monkeypatch, capsys
):
    late, sound = (dropped_as_it_ends("default", each) for each in (CHROMIUM, FIREFOX))
    monkeypatch.setattr(pool, "_cores", lambda: 1)
    monkeypatch.setattr(search, "_try_number", partial(try_in_turn, [late, sound, late]))
    assert hunt("default", tmp_path, schedules=3) == 0
    said = capsys.readouterr().out
    assert "survived 1 of 3 schedules" in said
    assert "(2 on Chromium over HTTP/2)" in said
    assert said.endswith(f"Replay: chaoslab run {tmp_path / 'no-remedy.toml'}\n")
    assert play(load(str(tmp_path / "no-remedy.toml")).source)["late"] == 1
    with pytest.raises(LabError, match="Inconclusive"):
        hunt("default", tmp_path, schedules=1)


def test_a_watchdog_alone_is_caught_on_http2_and_the_file_says_where(tmp_path, capsys):
    assert hunt("watchdog-only", tmp_path, kind="mobile", mobile="react-native") == 1
    found = load(str(tmp_path / "found.toml"))
    assert (found.network.http, found.devices.mobile) == ("2", "react-native")
    assert "Over HTTP/2, with React Native on Android" in capsys.readouterr().out
    assert play(found.source, "watchdog-only").run.verdict == "fail"
    assert play(write_scenario(replace(found, compare=("default",)))).run.verdict == "pass"


def test_shrinking_goes_towards_the_default_protocol_and_stack_unless_they_are_fixed():
    devices = 'count = 1, kind = "mobile", mobile = "okhttp"'
    text = f'network.http = "2"\ndevices = {{ {devices} }}\n{LOST_RESPONSE}'
    harmful = trial.try_schedule(schedule("naive", text))
    fixed = choices_of(harmful.schedule, {"http": "2", "mobile": "okhttp"})
    free, held = shrink(harmful).schedule, shrink(harmful, fixed).schedule
    assert (free.network.http, free.devices.mobile) == ("1.1", "react-native")
    assert (held.network.http, held.devices.mobile) == ("2", "okhttp")
