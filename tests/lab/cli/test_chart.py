"""`chaoslab chart`, on stored runs."""

import json
import math
import re
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.history import events as h
from chaoslab_reports.history.stored import encode
from lab_runs import chaoslab
from reports.made_up_histories import History
from reports.made_up_sweeps import around, length, line, loss, point

STORED = Path(__file__).parents[2] / "stored"
OLD = STORED / "runs-format-1"


@pytest.fixture
def store(tmp_path):
    """Makes a run folder of some histories."""

    def make(*histories):
        folder = tmp_path / "runs"
        folder.mkdir()
        for number, history in enumerate(histories):
            (folder / f"{number}.gz").write_bytes(encode(history.events()))
        runs = [{"history": f"{n}.gz", "replay": "", "wall_s": 1} for n in range(len(histories))]
        (folder / "runs.json").write_text(json.dumps({"format": 1, "runs": runs}))
        return folder

    return make


@pytest.fixture
def texts(tmp_path):
    """Draws chart.svg, and gives its lines of text."""

    def draw(folder, *options):
        done = chaoslab("chart", folder, *options, "--out", tmp_path / "chart.svg")
        assert done.returncode == 0, done.stderr
        found = ElementTree.parse(tmp_path / "chart.svg").iterfind(".//{*}text")
        return [each.text.replace("\N{NO-BREAK SPACE}", " ") for each in found]

    return draw


def run(strategy, **start):
    return History(strategy=strategy, **start).operations(10)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_suffix_gives_the_format_and_a_slide_is_16_by_9(tmp_path):
    for name in ("a.PNG", "a.pdf"):
        assert chaoslab("chart", OLD, "--out", tmp_path / "new" / name).returncode == 0
    with Image.open(tmp_path / "new/a.PNG") as image:
        assert (image.format, image.size) == ("PNG", (1920, 1080))
    assert b"/MediaBox [ 0 0 576 324 ]" in (tmp_path / "new/a.pdf").read_bytes()
    chaoslab("chart", OLD, "--size", "doc", "--out", tmp_path / "doc.pdf")
    assert b"/MediaBox [ 0 0 468 " in (tmp_path / "doc.pdf").read_bytes()


def test_an_old_folder_names_transport_protocol_and_what_a_wait_leaves_out(texts):
    found = texts(OLD, "--metric", "wait_p50_s")
    assert {"SSE (default)", "naive"} <= set(found)
    assert "Over HTTP/1.1" in found[1]
    assert "nothing of results never shown: naive 2 of 2" in " ".join(found)
    assert "SSE" in texts(OLD, "--strategy", "sse")


def test_a_title_stays_text_on_one_line(texts):
    title = r"$5 & <b>$\frac{"
    assert texts(OLD, "--title", f"{title}\nnow")[0] == f"{title} now"


def test_a_new_metric_needs_no_change(texts, monkeypatch):
    new = replace(METRICS["wait_p50_s"], name="boredom_s", label="time spent bored")
    monkeypatch.setitem(METRICS, new.name, new)
    found = texts(OLD, "--metric", "boredom_s", "--strategy", "default")
    assert found[0] == "Time spent bored: 37.5 s with SSE"


def test_what_is_not_known_is_never_a_zero(store, texts):
    lagged = run("b", engine="live").add(h.LabLagged(5, "devices", 9))
    folder = store(run("a", engine="live"), lagged, run("a", engine="live", scenario="other"))
    found = texts(folder)
    assert {"inconclusive", "not run"} <= set(found)
    assert sum(text.startswith("0% (") for text in found) == 2
    assert ":" not in found[0]


def test_a_strategy_keeps_its_colour_whatever_is_chosen(store, texts, tmp_path):
    folder = store(run("ours"), run("theirs"), run("websocket"))

    def colours(*options):
        texts(folder, *options)
        svg = (tmp_path / "chart.svg").read_text()
        return list(dict.fromkeys(re.findall(r"<use [^>]*fill: (#\w+)", svg)))

    _, theirs, websocket = colours()
    assert colours("--strategy", "websocket", "--strategy", "theirs") == [websocket, theirs]
    assert websocket == "#009e73"  # as in every other folder


def test_a_sweep_is_drawn_in_words_for_any_metric(texts):
    found = texts(STORED / "runs-without-settings", "--metric", "bytes")
    assert {"Job length", "5s", "8s", "Data per operation"} <= set(found)
    assert "job.duration" not in " ".join(found)


def test_a_sweeps_point_with_no_value_is_off_the_scale(store, texts):
    unended = point([length(3)], "a", []).operations(5, done=None, shown=None)
    folder = store(*line(a=[1, 2]), unended)
    assert "unknown" in texts(folder, "--metric", "notice_p50_s")
    assert "unknown" not in texts(
        folder, "--point", "job.duration=1s", "--point", "job.duration=2s"
    )


def test_a_sweep_beside_a_scenario_has_a_panel_for_each_point(store, texts):
    folder = store(*line(a=[1, 2]), run("a"))
    assert "Fast sync" not in " ".join(texts(folder))
    found = " ".join(texts(folder, "--scenario", "tunnel", "--scenario", "fast-sync"))
    assert found.index("tunnel") < found.index("Fast sync (job length 2s)")


def test_too_much_is_refused_with_the_choices_and_fits_a_page(store, texts, tmp_path):
    grid = product(range(1, 8), range(7), "ab")
    folder = store(*(point([length(n), loss(p)], s, [*around(n, 2), math.inf]) for n, p, s in grid))
    done = chaoslab("chart", folder, "--out", tmp_path / "a.png")
    assert done.returncode == 2
    assert "--strategy: a or b" in done.stderr
    assert "Across: job length. Down: packet loss." in texts(folder, "--size", "doc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--metric", "wait_p99"], 'Did you mean "wait_p99_s"'),
        (["--metric", "send_p50_s"], "these runs have no send_p50_s. Choose operations, "),
        (["--metric", "shown", "--metric", "lost"], "one metric"),
        (["--scenario", "calm"], 'expected "drop"'),
        (["--strategy", "websocket"], 'expected "default" or "naive"'),
        (["--point", "a=1"], "None has a [sweep]"),
        (["--size", "a4"], 'expected "slide" or "doc"'),
        (["--title", "word " * 40], "one line holds"),
        (["--title", " "], "--title is empty"),
        (["--out", "a.jpg"], ".png, .svg or .pdf"),
    ],
)
def test_a_mistake_is_told_with_the_choices(tmp_path, options, message):
    done = chaoslab("chart", OLD, "--out", "a.png", *options, cwd=tmp_path)
    assert (done.returncode, contents(tmp_path)) == (2, {})
    assert message in done.stderr


def test_it_reads_only_the_histories_that_it_draws(store, texts):
    folder = store(run("a"), run("b"))
    (folder / "1.gz").write_bytes(encode(run("b").events()[:-1]))
    assert "a" in texts(folder, "--strategy", "a")
    assert "cut short" in chaoslab("chart", folder, "--out", folder / "a.svg").stderr


def test_it_changes_no_file_but_the_one_named(tmp_path, texts):
    folder = shutil.copytree(STORED / "runs-without-settings", tmp_path / "runs")
    with (folder / "written-by-chaoslab.txt").open("a") as manifest:
        manifest.write("0  charts/harms.png\n")
    (tmp_path / "chart.svg").symlink_to(folder / "runs.json")
    before = contents(folder)
    texts(folder)
    assert (
        "one of the results"
        in chaoslab("chart", folder, "--out", folder / "charts/harms.png").stderr
    )
    assert contents(folder) == before
    assert {path.name for path in tmp_path.iterdir()} == {"runs", "chart.svg"}
