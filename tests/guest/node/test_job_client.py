"""job-client.js on the lab's devices, as it is and with a safeguard taken out."""

import shutil
from pathlib import Path

import pytest

from chaoslab.guests.process import apart
from lab_runs import chaoslab, fault, needs, play

pytestmark = pytest.mark.programs

PROJECT = Path(__file__).parents[3]
ADAPTER = Path("examples/clients/job-client.js")
CLIENT = Path("server/chaoslab_server/demo/job-client.js")

NEW_KEY = ('`"${key}"`', '`"${newKey()}"`')
NO_WATCHDOG = ("watchdog = 35_000", "watchdog = 0")
NO_RESUME = ("name.startsWith(PREFIX)", "false")


def scenario(folder, faults="", change=("", "")):
    needs(shutil.which("node"), "node")
    for file in (ADAPTER, CLIENT):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROJECT / file, folder / file)
    (folder / CLIENT).write_text((PROJECT / CLIENT).read_text().replace(*change, 1))
    return f"""
        duration = "3m"
        devices.count = 2
        job.duration = "20s"
        strategies.js.client = "{folder / ADAPTER}"
        {faults}"""


@pytest.mark.parametrize(
    ("faults", "safeguard"),
    [
        (fault("lost-response", "0s", "2s"), NEW_KEY),
        (fault("nat-drop", "5s"), NO_WATCHDOG),
        (fault("kill", "5s", "30s"), NO_RESUME),
    ],
    ids=["key", "watchdog", "resume"],
)
def test_it_survives_a_fault_only_with_its_safeguard(tmp_path, faults, safeguard):
    def harmed(*change):
        played = play(scenario(tmp_path, faults, *change), "js")
        return [operation.went_wrong for operation in played.run.operations]

    assert harmed() == [False, False]
    assert harmed(safeguard) == [True, True]


def test_nobody_taps_again_for_an_end_that_came_during_a_suspension(tmp_path):
    away = fault("suspend", "15s", "10s", 'connections = "kept"')
    played = play(scenario(tmp_path, f'devices.tap_again_after = "20s"\n{away}'), "js")
    assert [operation.harms for operation in played.run.operations] == [(), ()]


def test_a_process_that_has_played_other_runs_gives_the_history_of_a_new_one(tmp_path):
    faults = [
        fault("offline", "0s", "4s"),
        fault("suspend", "9s", "5s"),
        fault("kill", "16s", "9s"),
    ]
    text = scenario(tmp_path, "".join(faults))
    with apart():
        first = play(text, "js")
    assert first.events != play(text, "js", seed=2).events
    assert first.events == play(text, "js").events
    assert not any(operation.went_wrong for operation in first.run.operations)


def test_a_hunt_finds_a_key_that_changes_and_its_file_replays(tmp_path, monkeypatch):
    (tmp_path / "js.toml").write_text(scenario(tmp_path, change=NEW_KEY))
    hunt = ("hunt", "--scenario", "js.toml", "--strategy", "js", "--schedules", 50, "--out", "out")
    assert chaoslab(*hunt, cwd=tmp_path).returncode == 1
    monkeypatch.chdir(tmp_path / "out")
    replay = play(Path("found.toml").read_text(), "js")
    assert [operation.harms for operation in replay.run.operations] == [("duplicated",)]
