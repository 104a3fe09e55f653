"""The pages of results say what their data says, and the slow tools write data of that form."""

import math
import re
import shutil
import tempfile
from types import SimpleNamespace

import pytest
from tools import error_rates
from tools.backends.__main__ import Row, table_row
from tools.bench.figure import record
from tools.bench.live import streams
from tools.bench.live.__main__ import generator_figure, streams_figure
from tools.bench.live.generator import Rate
from tools.results import tables
from tools.results.pages import PAGES, RESULTS, render, updating
from tools.validate.__main__ import publish

from published import DATA, published_columns


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # where a refused draft is kept
    return shutil.copytree(RESULTS, tmp_path / "results")


@pytest.mark.parametrize("page", PAGES)
def test_a_page_is_what_its_data_says(page):
    text = (RESULTS / page).read_text("utf-8")
    assert render(page, DATA) == text, "run `python -m tools.results`"


def test_every_data_file_and_chart_is_on_a_page():
    text = "".join((RESULTS / page).read_text("utf-8") for page in PAGES)
    files = {file.relative_to(RESULTS).as_posix() for file in RESULTS.rglob("*.*")}
    assert files - set(PAGES) == set(re.findall(r"\(([\w/-]+\.(?:csv|png))\)", text))


def test_values_come_back_from_a_data_file(tmp_path):
    row = {"count": 1234567, "time": 0.05, "never": math.inf, "none": None, "text": 'a, "b"'}
    tables.write(tmp_path / "a.csv", [row])
    assert tables.read(tmp_path / "a.csv") == [row]


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("runs.csv", {"duplicated": 2}, "the key prevents them"),
        ("runs.csv", {"overload_s": 0}, "backoff prevents them"),
        ("safeguards.csv", {"harms": "1 missed"}, "nobody was harmed"),
        ("backends.csv", {"harms_at_either_timeout": 1}, "no back end lost a job"),
        ("visibility-timeout.csv", {"steps_repeated": 0}, "repeated their work"),
        ("visibility-timeout.csv", {"steps_repeated": 1}, "never"),
        ("clients.csv", {"agreement": "DIFFERENT"}, "0 of 181"),
        ("real-servers.csv", {"disagreements": 1}, "The ledgers contradict none"),
        ("real-servers.csv", {"verdict": "pass"}, "Nothing is replayed"),
        ("real-servers-sim.csv", {"verdict": "pass"}, "All"),
    ],
)
def test_data_that_contradicts_a_page_is_refused(results, name, changes, words):
    rows = [row | changes for row in tables.read(DATA / name)]
    refused = pytest.raises(SystemExit, match=rf'jinja, line \d+: ".*{words}')
    with refused, updating(results) as draft:
        tables.write(draft / "data" / name, rows)
    assert (results / "data" / name).read_bytes() == (DATA / name).read_bytes()


@pytest.mark.parametrize(("requests", "target_is"), [(300, "met"), (50, "missed")])
def test_a_benchmark_replaces_its_own_row_and_no_other(results, requests, target_is):
    record("live", [generator_figure(Rate(requests, 1, 1), Rate(200, 1, 1))], results)
    pairs = zip(*(tables.read(at / "speed.csv") for at in (DATA, results / "data")), strict=True)
    (changed,) = [new for old, new in pairs if new != old]
    assert (changed["result"], changed["target_is"]) == (requests / 200, target_is)
    page = (results / "speed.md").read_text("utf-8")
    assert (f": {requests / 200} (at least 1.0)" in page) == (target_is == "missed")


def test_the_checks_replace_their_own_conditions_and_no_others(results, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    shutil.copy(RESULTS / "loss.png", out)
    tables.write(out / "nginx.csv", tables.read(DATA / "nginx.csv")[:2])
    tables.note_conditions(out / "nginx.csv", {"version": "nginx 9"})
    publish(out, results)
    assert "| 2 of 2 | [nginx.csv]" in (results / "fidelity.md").read_text("utf-8")
    old, new = (tables.read(at / tables.CONDITIONS) for at in (DATA, results / "data"))
    assert [b["value"] for a, b in zip(old, new, strict=True) if a != b] == ["nginx 9"]


def test_a_back_end_has_its_counts_from_the_usual_timeout_and_its_harm_from_both():
    def kill(takeover_s, harmed=0):
        counts = dict.fromkeys(("lost", "missed", "went_back", "turned_away", "owed"), 0)
        return SimpleNamespace(**counts, cut=3, repeated=4, harmed=harmed, takeover_s=takeover_s)

    row = table_row(1, "bullmq", Row([kill(10.04), kill(11)], [kill(2, harmed=1)], [9, 5, 6]))
    assert list(row) == published_columns("backends.csv")
    assert (row["steps_repeated"], row["harms_at_either_timeout"]) == (8, 1)
    assert (row["recovery_least_s"], row["recovery_most_s"]) == (10, 11)
    assert row["jobs_per_s_median"] == 6


def test_an_error_rate_is_measured_as_published():
    assert error_rates.table_row("count", "intervals", False) == pytest.approx(
        tables.read(DATA / "error-rates.csv")[4], abs=0.051
    )


@pytest.mark.parametrize(
    ("most", "tried", "result", "holds"),
    [
        (5000, [5000], "5,000", True),
        (3500, [5000, 4000, 3000], "3,000", False),
        (500, [5000, 4000, 3000, 2000, 1000], "0", False),
    ],
)
def test_only_a_run_that_passed_counts_as_streams_held(monkeypatch, most, tried, result, holds):
    def in_calm(devices):
        lag, verdict = (0.1, "pass") if devices <= most else (3.0, "inconclusive")
        return streams.Streams(devices, devices, devices, lag, "Toxiproxy", verdict)

    monkeypatch.setattr(streams, "in_calm", in_calm)
    tries = streams.down_from(5000)
    figure = streams_figure(tries, in_calm(100))
    assert [each.devices for each in tries] == tried
    assert (figure.result, figure.holds) == (result, holds)
