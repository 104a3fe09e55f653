"""Finding and opening scenario files."""

from dataclasses import replace
from pathlib import Path

import pytest

from chaoslab.scenario.load import ScenarioError, built_in_names, load, parse, with_devices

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
    with pytest.raises(ScenarioError, match=part):
        load(typed)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("text", [TEXT, 'duration = "3m" # \u2013'])
def test_other_encodings_are_refused(text: str, encoding: str) -> None:
    Path("trial.toml").write_bytes(text.encode(encoding))
    with pytest.raises(ScenarioError, match=r"^trial\.toml: .*Save it as UTF-8"):
        load("trial.toml")


def test_a_huge_file_is_refused() -> None:
    with Path("huge.toml").open("wb") as file:
        file.truncate(50_000_000)
    with pytest.raises(ScenarioError, match="over 1 MB"):
        load("huge.toml")


def test_the_device_count_can_be_changed_within_the_limits() -> None:
    scenario = parse(TEXT, "trial")
    assert with_devices(scenario, 7).devices == replace(scenario.devices, count=7)
    for count, limit in ((0, "100,000"), (100_001, "100,000"), (50_001, "1,000,000 operations")):
        with pytest.raises(ScenarioError, match=f"^trial: --devices: .*{limit}"):
            with_devices(scenario, count)
