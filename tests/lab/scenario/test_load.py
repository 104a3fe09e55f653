"""Finding and opening scenario files."""

from dataclasses import replace
from pathlib import Path

import pytest

from chaoslab.cli import app
from chaoslab.config.errors import ConfigError
from chaoslab.errors import UsageError
from chaoslab.plan.selection import select_runs
from chaoslab.scenario.load import (
    built_in_names,
    load,
    parse,
    say_what_it_hides,
    with_devices,
)

TEXT = 'description = "Café"\nduration = "3m"\n[devices]\noperations = 20\n'
SHIPPED = sorted((Path(__file__).parents[3] / "scenarios").glob("*.toml"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def test_a_file_saved_on_windows() -> None:
    text = TEXT.replace("\n", "\r\n")
    Path("My trial.toml").write_bytes(text.encode("utf-8-sig"))
    expected = replace(parse(TEXT, "My trial"), source=text, argument="./My trial.toml")
    assert load("./My trial.toml") == expected


def test_a_built_in_name_wins_over_a_file() -> None:
    Path("calm").write_text(TEXT, "utf-8")
    assert "calm" in built_in_names()
    assert load("calm").source != TEXT
    assert load("./calm").source == TEXT
    assert (load("CALM").name, load("CALM").argument) == ("calm", "calm")


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_every_shipped_scenario_loads(path: Path) -> None:
    assert load(str(path)).name == path.stem


@pytest.mark.parametrize(
    ("typed", "part"),
    [
        ("clam", 'Did you mean "calm"'),
        ("calm.toml", 'Did you mean "calm"'),
        ("mine/trial", 'Did you mean "mine/trial.toml"'),
        ("mine", "this is a folder"),
        ("mine/trial.toml/x", "no such file"),
        ("dangling.toml", "cannot be read"),
        ("", "no such file"),
        pytest.param("x" * 5000, "no such file", id="too long"),
        ("a\0\x1b", r"a\\x00\\x1b: no such file"),
    ],
)
def test_what_is_not_a_scenario(typed: str, part: str) -> None:
    Path("mine").mkdir()
    Path("mine/trial.toml").touch()
    Path("dangling.toml").symlink_to("gone.toml")
    with pytest.raises(ConfigError, match=part):
        load(typed)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("text", [TEXT, 'duration = "3m" # \u2013'])
def test_other_encodings_are_refused(text: str, encoding: str) -> None:
    Path("trial.toml").write_bytes(text.encode(encoding))
    with pytest.raises(ConfigError, match=r"^trial\.toml: .*Save it as UTF-8"):
        load("trial.toml")


def test_a_huge_file_is_refused() -> None:
    with Path("huge.toml").open("wb") as file:
        file.truncate(50_000_000)
    with pytest.raises(ConfigError, match="over 1 MB"):
        load("huge.toml")


def test_the_device_count_can_be_changed_within_the_limits() -> None:
    scenario = parse(TEXT, "trial")
    assert with_devices(scenario, 7).devices == replace(scenario.devices, count=7)
    for count, limit in ((0, "100,000"), (100_001, "100,000"), (50_001, "1,000,000 operations")):
        with pytest.raises(ConfigError, match=f"^trial: --devices: .*{limit}"):
            with_devices(scenario, count)


@pytest.mark.parametrize("name", ["calm", "calm.toml", "Calm.toml"])
def test_a_file_that_a_built_in_name_hides_is_named(name: str, capsys) -> None:
    Path(name).write_text(load("calm").source, "utf-8")
    say_what_it_hides(load("calm"))
    Path(name).write_text(TEXT, "utf-8")
    say_what_it_hides(load(f"./{name}"))
    assert capsys.readouterr().err == ""
    say_what_it_hides(load("calm"))
    assert capsys.readouterr().err.endswith(f"To use the file, write ./{name}\n")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("devices.count = 10.000", "found 10.000, expected a whole number .* without a point"),
        ("sweep.devices.count = [500, 1.000]", "found 1.000, expected a whole number"),
        ("strategies.ours.retries = 1.000", "found 1.000"),
        ("expect = [{ bytes = 20.000 }]", "found 20.000"),
        ('expect = [{ radio_joules = "< 1.500" }]', "1500 or 1.5: the point could mark thousands"),
        ('network.rtt = "1.234ms"', "1234 or 1.234"),
        ('job.duration = "5s..3.600s"', "3600 or 3.6"),
        ('job.duration = "1.000..2.000 ms"', "1000 or 1"),
        ('job.upload = "1.024 B"', "1024 or 1.024"),
        ('network.bandwidth = "2.000 kbit/s"', "2000 or 2"),
        ('radio.tail_power = "1.060 mW"', "1060 or 1.06"),
        ("[devices]\ncount = 1.000.000", "count = 1000000"),
    ],
)
def test_a_point_that_may_mark_thousands_is_refused(line: str, said: str) -> None:
    with pytest.raises(ConfigError, match=said):
        parse(f'duration = "9h"\n{line}', "test")


def test_a_point_that_can_only_mark_decimals_is_read() -> None:
    text = 'devices.count = 10.0\njob.duration = "0.250s..4.937s"\nnetwork.loss = 1.000'
    read = parse(f'duration = "9m"\n{text}', "test")
    assert (read.devices.count, read.job.duration, read.network.loss) == (10, (0.25, 4.937), 1)


def test_too_many_runs_are_refused_before_any_is_planned() -> None:
    with pytest.raises(UsageError, match=r"2,000,000,000 runs .* at most 10,000"):
        select_runs(["calm"], ["poll", "naive"], engine="sim", seeds=range(10**9), devices=None)


@pytest.mark.parametrize(
    "typed",
    [
        "run --devices 10.000",
        "run --seeds=1.000",
        "hunt --schedules 10.000",
        "advise --messages 1.000/min",
    ],
)
def test_an_option_refuses_a_point_that_may_mark_thousands(typed: str) -> None:
    with pytest.raises(UsageError, match=r"^--[a-z]+: .* could mark thousands or decimals"):
        app(typed.split())
