"""A strategy's `client` key, and the commands that take such a strategy."""

import shlex
import sys
from pathlib import Path

import pytest

import chaoslab as lab
from chaoslab.config.errors import ConfigError
from chaoslab.scenario.load import load, parse
from chaoslab.scenario.write import changed_keys, write_scenario
from lab_runs import chaoslab
from own_clients import EXAMPLES, SOUND, write_client


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('client = "client.py"\nwatchdog = "10s"', "`watchdog` in .* cannot apply to a `client`"),
        ('base = "ours"\nretries = 1', "`retries` in .* cannot apply to a `client`"),
        ('client = "client.py"\nbase = "naive"', "has no base"),
        ('client = "client.py"\nnode = "node"', "is run by `python`"),
        ('client = "client.py"\npython = "nowhere/python"', "no program"),
        ('python = "python3"', "it needs a module"),
        ('client = "clinet.py"', 'no file .*clinet.py. Did you mean "client.py"'),
        ('client = "client"', r"a \.py, \.js or \.mjs file"),
        ('client = "~nobody-of-that-name/client.py"', "no file"),
    ],
)
def test_what_cannot_apply_is_refused(tmp_path, table, said):
    with pytest.raises(ConfigError, match=said):
        load(str(write_client(tmp_path, "", f"[strategies.other]\n{table}")))


def test_a_written_scenario_finds_the_client_from_its_own_folder(tmp_path):
    keys = f'python = "{sys.executable}"\nserver_flaws = "memory-only"'
    scenario = load(str(write_client(tmp_path, "", keys=keys)))
    (elsewhere := tmp_path / "found" / "here").mkdir(parents=True)
    text = write_scenario(scenario, elsewhere)
    assert 'client = "../../client.py"' in text
    for again in (parse(text, "a", folder=elsewhere), parse(write_scenario(scenario), "b")):
        assert again.strategies["ours"].file == scenario.strategies["ours"].file
        assert again.strategies["ours"].interpreter.samefile(sys.executable)
        assert again.server_flaws == scenario.server_flaws
    assert changed_keys(scenario, "ours")["strategy.client"] == "client.py"


@pytest.mark.parametrize(
    ("rest", "options", "said"),
    [
        ("", ["--engine", "live"], "runs only on the `sim` engine"),
        ('[messages]\nevery = "1s"', [], "given no [messages]"),
    ],
)
def test_what_a_client_cannot_do_is_refused_before_any_run(tmp_path, rest, options, said):
    done = chaoslab("run", write_client(tmp_path, "", rest), *options, cwd=tmp_path)
    assert (done.returncode, said in " ".join(done.stderr.split())) == (2, True), done.stderr


def test_the_example_stands_in_one_row_with_default_and_has_a_baseline(tmp_path):
    words = ("run", EXAMPLES / "httpx.toml", "--devices", 2, "--no-report")
    done = chaoslab(*words, "--out", "old", cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert "httpx_client.py ran on httpx" in " ".join(done.stdout.split())
    assert "httpx (" not in done.stdout  # which would be a row set apart by its stack
    done = chaoslab(*words, "--out", "new", "--baseline", "old", cwd=tmp_path)
    assert (done.returncode, "set up differently" in done.stdout) == (0, False), done.stdout


def test_the_replay_of_a_dict_finds_the_client_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("client.py").write_text(SOUND)
    scenario = {
        "duration": "1m",
        "devices": {"count": 1},
        "strategies": {"o": {"client": "client.py"}},
    }
    result = lab.run(scenario, strategy="o", out=tmp_path / "out", no_report=True)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    done = chaoslab(*shlex.split(result.runs[0].replay)[1:], "--no-report", cwd=elsewhere)
    assert (done.returncode, "1/1 shown" in done.stdout) == (0, True), done.stderr


def test_a_sweep_can_compare_two_versions_of_a_client(tmp_path):
    (tmp_path / "old.py").write_text(SOUND)
    rest = '[sweep]\nstrategies.ours.client = ["old.py", "client.py"]'
    points = load(str(write_client(tmp_path, SOUND, rest))).points
    assert [each.strategies["ours"].file.name for each in points] == ["old.py", "client.py"]
