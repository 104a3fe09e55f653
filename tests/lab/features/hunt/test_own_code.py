"""A hunt of a user's app or client finds its races, replays them, and blames no sound one."""

import re
import shlex
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from chaoslab.features.hunt import search
from chaoslab.features.hunt.aim import LONGEST_ABSENCE_S
from chaoslab.features.hunt.draw import choices_of
from chaoslab.features.hunt.search import NO_FILE, Hunt, server_of
from chaoslab.features.hunt.trial import try_schedule
from chaoslab.scenario.load import load, parse
from chaoslab.target_file.load import load_target
from lab_runs import chaoslab, fault, with_the_harm_taken_out
from shop_app import write_shop

APPS = Path(__file__).parent / "apps"
CLIENTS = Path(__file__).parents[4] / "examples" / "clients"


@pytest.fixture(scope="module")
def write_app(tmp_path_factory):
    """Gives the target file of one of the apps beside this file, with a flaw and other keys."""

    @cache  # since each folder costs a second of imports
    def write(name, flaw="", keys="", without=None):
        folder = tmp_path_factory.mktemp(name)
        source = (APPS / f"{name}.py").read_text().replace('FLAW = ""', f'FLAW = "{flaw}"')
        (folder / f"{name}.py").write_text(source)
        lines = (APPS / f"{name}.toml").read_text().splitlines()
        kept = [line for line in lines if not (without and line.startswith(without))]
        (folder / "target.toml").write_text("\n".join([*kept, keys]))
        return folder / "target.toml"

    return write


def hunt_of(target):
    return Hunt.of_server(NO_FILE, server_of(load_target(str(target))), 1, choices_of(NO_FILE, {}))


@pytest.fixture(scope="module")
def sound_shop(tmp_path_factory):
    return hunt_of(write_shop(tmp_path_factory.mktemp("shop"))).server


def first_harm(hunt, numbers):
    trials = (try_schedule(hunt.schedule(number), hunt.server) for number in numbers)
    return next((trial for trial in trials if trial.harmed and not trial.apart), None)


def aimed_at_the_end(count):
    return [number for number in range(1, count) if number % 10 in (4, 5, 7, 9)]


def tried(hunt, faults, devices=""):
    written = parse(f'duration = "9m"\n[devices]\ncount = 1\n{devices}\n{faults}', "test")
    devices = replace(written.devices, kind="mobile")
    schedule = replace(hunt.blanks[0], devices=devices, faults=written.faults)
    return try_schedule(schedule, hunt.server)


def test_a_key_race_is_shrunk_and_explained_and_the_printed_command_replays_it(tmp_path):
    write_shop(tmp_path, "key-race")
    done = chaoslab("hunt", "--target", "target.toml", "--out", "x", cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    assert "had both submits at once" in " ".join(done.stdout.split())
    found = load(str(tmp_path / "x/found.toml"))
    assert (found.devices.count, found.faults) == (1, ())
    command = shlex.split(done.stdout.splitlines()[-1].removeprefix("Replay: chaoslab"))
    assert chaoslab(*command, "--out", "x", "--no-report", cwd=tmp_path).returncode == 1
    explained = chaoslab("explain", "x", "d0-1", cwd=tmp_path).stdout
    timeline = [line for line in done.stdout.splitlines() if " s  " in line]
    assert len(timeline) > 10
    assert set(timeline) <= set(explained.splitlines())


@pytest.mark.parametrize(
    ("flaw", "numbers", "harm", "kind"),
    [
        ("lost-end", aimed_at_the_end(60), "missed", "backlog"),
        ("short-key", range(1, 4), "duplicated", "kill"),
        ("lost-state", range(1, 4), "lost", "restart"),
    ],
)
def test_the_shops_other_flaws_are_found_and_the_sound_shop_survives_those_schedules(
    flaw, numbers, harm, kind, tmp_path, sound_shop
):
    found = first_harm(hunt_of(write_shop(tmp_path / "flawed", flaw)), numbers)
    assert found.harmed.harms == (harm,)
    assert kind in [each.kind for each in found.schedule.faults]
    sound = try_schedule(found.schedule, sound_shop)
    assert (sound.harmed, sound.apart, sound.problem, sound.met_a_fault) == (None, None, "", True)


def test_two_replicas_of_the_shop_survive_submits_that_reach_them_together(tmp_path):
    assert first_harm(hunt_of(write_shop(tmp_path, keys="replicas = 2")), [11, 51]) is None


def test_races_across_an_await_that_takes_no_time_are_found(write_app):
    assert first_harm(hunt_of(write_app("in_memory", "key-race")), [1]).harmed.duplicates == 1
    lost = first_harm(hunt_of(write_app("in_memory", "lost-end")), aimed_at_the_end(400))
    assert (lost.harmed.never_shown, lost.schedule.compare) == (True, ("trusting-websocket",))


def test_an_end_that_is_published_before_it_is_stored_is_found(write_app):
    found = first_harm(hunt_of(write_app("published", "publish-first")), aimed_at_the_end(200))
    assert found.harmed.harms == ("missed",)
    sound = try_schedule(found.schedule, hunt_of(write_app("published")).server)
    assert (sound.harmed, sound.problem) == (None, "")


def test_a_sound_app_survives_every_aim_and_what_it_accepts_is_not_drawn(write_app):
    target = write_app("in_memory")
    done = chaoslab("hunt", "--target", target, "--schedules", 12, cwd=target.parent)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "in_memory:app survived 12 schedules" in done.stdout
    assert "accepts: restart" in done.stdout
    assert "differed" not in done.stdout
    hunt = hunt_of(target)
    faults = [each for number in range(1, 100) for each in hunt.schedule(number).faults]
    assert "restart" not in {each.kind for each in faults}
    assert max(each.lasts.high for each in faults if each.lasts) == LONGEST_ABSENCE_S < 86_400


def test_an_accepted_flaw_is_counted_apart_and_hides_no_other(write_app):
    hunt = hunt_of(write_app("in_memory", "key-race"))

    def with_accepted(name):
        server = replace(hunt.server, accept=frozenset([name]))
        return tried(replace(hunt, server=server), "", 'tap_again_after = "0s"')

    assert with_accepted("key-concurrent").apart == "accepted"
    other = with_accepted("key-after-finish")
    assert (other.apart, other.harmed.duplicates) == (None, 1)


def test_work_begun_again_after_a_restart_is_counted_apart_but_a_hidden_job_is_harm(write_app):
    again = hunt_of(write_app("threaded", "begins-again"))
    assert tried(again, fault("restart", "1s")).apart == "begun-again"
    unanswered = fault("lost-response", "0s", "2s") + fault("restart", "1s")
    assert tried(again, unanswered).apart == "begun-again"
    in_submit = [number for number in range(1, 500) if number % 10 in (2, 8)]
    hunt = hunt_of(write_app("threaded", "key-apart"))
    in_submit = [n for n in in_submit if len(hunt.schedule(n).faults) == 2]
    assert first_harm(hunt, in_submit).harmed.harms == ("duplicated",)


def test_jobs_that_fail_by_themselves_are_not_blamed_on_the_faults(write_app, monkeypatch):
    monkeypatch.setattr("chaoslab.features.hunt.trial._CONTROL_JOBS", 8)
    hunt = hunt_of(write_app("threaded", "flaky"))
    trial = tried(hunt, fault("network", "0s", "5m", 'rtt = "200ms"'), "operations = 8")
    assert trial.apart == "own-failure"


def test_what_the_lab_cannot_see_is_no_survival(write_app):
    target = write_app("threaded", without="executions")
    done = chaoslab("hunt", "--target", target, "--schedules", 20, "--out", "x", cwd=target.parent)
    assert done.returncode == 3
    assert re.search(r"survived 1\d of 20 schedules", done.stdout)
    assert "an [executions] route would settle it" in done.stderr
    assert (target.parent / "x/unjudged.toml").exists()


def test_a_case_that_does_not_replay_is_said_not_to(write_app, monkeypatch):
    target = write_app("in_memory", "key-race")
    monkeypatch.setattr(search, "shrink", with_the_harm_taken_out)
    done = chaoslab("hunt", "--target", target, "--out", "x", cwd=target.parent)
    assert (done.returncode, "The file does not replay" in done.stdout) == (1, True)


def test_an_app_that_is_stopped_in_one_schedule_gets_that_schedule(write_app):
    target = write_app("in_memory", "shells-out")
    done = chaoslab("hunt", "--target", target, "--out", "x", cwd=target.parent)
    assert (done.returncode, "Schedule 1 was stopped" in done.stderr) == (2, True)
    assert "x/unjudged.toml --target" in done.stderr
    assert load(str(target.parent / "x/unjudged.toml")).devices.tap_again_after


def test_a_target_on_sockets_and_a_slow_reference_server_are_refused(write_app):
    target = write_app("threaded", keys='base_url = "http://127.0.0.1:1"', without="app")
    done = chaoslab("hunt", "--target", target, cwd=target.parent)
    assert (done.returncode, "`app` in place of `base_url`" in done.stderr) == (2, True)
    (target.parent / "slow.toml").write_text(f'duration = "1m"\n{fault("slow-server", "1s")}')
    done = chaoslab("run", "slow.toml", cwd=target.parent)
    assert (done.returncode, "needs a --target with `app`" in done.stderr) == (2, True)


def test_a_client_that_saves_nothing_is_caught_and_its_file_finds_the_module(tmp_path):
    source = (CLIENTS / "httpx_client.py").read_text()
    forgetful = "\n\n_launch = launch\n\n\ndef launch(device):\n    device.storage.clear()\n"
    (tmp_path / "ours.py").write_text(f"{source}{forgetful}    return _launch(device)\n")
    (tmp_path / "ours.toml").write_text('duration = "1m"\nstrategies.ours.client = "ours.py"')
    options = ("--scenario", "ours.toml", "--strategy", "ours", "--out", "x")
    done = chaoslab("hunt", *options, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    found = tmp_path / "x/found.toml"
    assert 'client = "../ours.py"' in found.read_text()
    assert [each.kind for each in load(str(found)).faults] == ["kill"]
    assert chaoslab("run", found, "--no-report", "--out", "y", cwd=tmp_path).returncode == 1
