"""A file that the user names never takes the place of a result."""

import shutil
from pathlib import Path

import pytest

from chaoslab.store.manifest import NAME
from lab_runs import chaoslab

STORED = Path(__file__).parents[2] / "stored"
PICTURES = [("chart", "--out"), ("explain", "--chart")]


@pytest.fixture
def runs(tmp_path):
    """A folder with a chart that was edited, and one that was removed."""
    folder = shutil.copytree(STORED / "runs-without-settings", tmp_path / "runs")
    with (folder / NAME).open("a") as manifest:
        manifest.write("0  charts/edited.svg\n0  charts/removed.svg\n")
    (folder / "charts").mkdir(exist_ok=True)
    (folder / "charts/edited.svg").write_text("edited")
    (tmp_path / "link").symlink_to(folder)
    return folder


@pytest.mark.parametrize(("command", "option"), PICTURES)
@pytest.mark.parametrize(
    "name", ["runs/charts/edited.svg", "runs/charts/Removed.SVG", "link/charts/edited.svg"]
)
def test_a_result_is_refused_before_any_work_even_in_another_folder(runs, command, option, name):
    done = chaoslab(command, STORED / "runs-format-1", option, runs.parent / name)
    assert (done.returncode, done.stdout) == (2, "")
    assert "is one of the results" in done.stderr
    assert (runs / "charts/edited.svg").read_text() == "edited"


@pytest.mark.parametrize("name", ["runs.json", "results.json"])
def test_results_are_known_without_the_manifest(runs, name):
    (runs / NAME).unlink()
    assert "is one of the results" in chaoslab("explain", runs, "--trace", runs / name).stderr


@pytest.mark.parametrize(("command", "option"), PICTURES)
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_link_to_a_result_is_replaced_and_not_followed(runs, command, option, link):
    before = (runs / "runs.json").read_bytes()
    link(runs / "mine.svg", runs / "runs.json")
    assert chaoslab(command, runs, option, runs / "mine.svg").returncode == 0
    assert "<svg" in (runs / "mine.svg").read_text()
    assert (runs / "runs.json").read_bytes() == before
