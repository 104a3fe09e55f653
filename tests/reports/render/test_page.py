import base64
import io
import re

import pytest
from PIL import Image

from chaoslab_reports.history import events as h
from chaoslab_reports.render.charts.styles import BODY, styles_for
from chaoslab_reports.render.outputs import report_of
from reports.made_up_histories import CONTROL, REMEDY, History
from reports.rendered import MARKUP, Page, chart_text, published


@pytest.fixture(scope="module")
def comparison():
    about = {"assumptions": (("Network", "a long tunnel"),), "capacity": 10}
    return published(
        History(expectations=REMEDY, strategy_description="all safeguards", **about)
        .operations(20, shown=32)
        .fault("outage", 5, 30, cuts_off=True),
        History(strategy="deaf", expectations=CONTROL, **about)
        .operations(20, shown=None)
        .add(*[h.RequestSeen(6, 0, "GET", "/")] * 10)
        .fault("outage", 5, 30, cuts_off=True),
        unfinished=2,
    )


def test_data_files_come_first_and_each_chart_in_both_forms(comparison):
    charts = ("outcomes", "harms", "notice-tunnel", "requests-tunnel", "timeline")
    assert list(comparison) == [
        *("operations.csv", "results.json", "junit.xml", "summary.md"),
        *(f"charts/{name}.{form}" for name in charts for form in ("png", "svg")),
        "report.html",
    ]


def test_the_page_needs_nothing_else(comparison):
    page = Page(comparison)
    assert not page.tags & {"script", "link", "iframe"}
    images = [address for address in page.addresses if address.startswith("data:")]
    assert {address[1:] for address in page.addresses if address not in images} <= page.ids
    embedded = {base64.b64decode(image.partition(",")[2]) for image in images}
    assert comparison["charts/timeline.svg"] in embedded


@pytest.mark.parametrize(
    "words",
    [
        '"careful" does the least harm; "deaf" does more',
        "deaf: 20 of 20 never shown in tunnel",
        "2 planned runs did not finish",
        "up to 16%",
        "outage at 5 s (enacted by the link; operations exposed in a run: 20)",
        "a long tunnel",
        "all safeguards",
        "what happens if, not how often",
        "chaoslab run tunnel --strategy deaf --seed 1",
    ],
)
def test_the_page_says(comparison, words):
    assert words in Page(comparison).text


@pytest.mark.parametrize(
    ("chart", "words"),
    [
        ("outcomes", "100% never shown"),
        ("outcomes", "2 planned runs did not finish"),
        ("harms", "20 of 20 never shown (at least 84%)"),
        ("notice-tunnel", "20 of 20 never shown"),
        ("requests-tunnel", "Shaded: outage"),
        ("timeline", "operation d0-1 on a mobile device was missed"),
    ],
)
def test_a_chart_says(comparison, chart, words):
    assert words in chart_text(comparison[f"charts/{chart}.svg"])


def test_no_runs():
    assert "No run finished" in Page(published(unfinished=1)).text


def test_no_operations():
    files = published(History())
    assert [name for name in files if name.endswith(".png")] == []
    assert "no job ran" in Page(files).text


def test_nothing_wrong_needs_no_history_and_draws_the_same_bytes_twice():
    runs = [History().operations(3, shown=10).run()]
    first, second = (dict(report_of(runs, pytest.fail).files()) for _ in range(2))
    assert first == second
    assert "charts/timeline.png" not in first


def test_a_six_hour_run_keeps_its_peak():
    history = History(end=21_600, capacity=9).operations(7, tap=9000, done=9010, shown=None)
    chart = "charts/requests-tunnel.svg"
    text = chart_text(published(history, only=[chart])[chart])
    assert "peaked at 7 requests a second" in text
    assert "Time since the run began (h)" in text


def test_twelve_strategies_with_long_names_wrap():
    names = [f"strategy-{number}-{'x' * 60}" for number in range(12)]
    histories = (History(strategy=name).operations() for name in names)
    files = published(*histories, only=["charts/outcomes.svg"])
    assert Image.open(io.BytesIO(files["charts/outcomes.png"])).width < 2400
    drawn = chart_text(files["charts/outcomes.svg"]).replace(" ", "")
    assert all(name in drawn for name in names)
    assert len(set(styles_for(names).values())) == 12


@pytest.mark.filterwarnings("error")
def test_users_text_stays_text():
    start = {"strategy": MARKUP, "description": MARKUP, "strategy_description": MARKUP}
    names = ("../決済", "..\\決済", "???")
    files = published(
        *(History(scenario=name, **start).operations(shown=None) for name in names),
        History(h.LabLagged(1, MARKUP, 1), scenario="???").operations(),
    )
    tamed = MARKUP.replace("\x07", "\ufffd")
    assert "script" not in Page(files).tags
    assert f"{tamed}: 3 never shown in 3 scenarios" in Page(files).text
    assert f"{tamed}: median never" in chart_text(files["charts/notice-scenario.svg"])
    assert all(re.fullmatch(r"(charts/)?[a-z0-9-]+\.[a-z]+", name) for name in files)
    assert sum(name.startswith("charts/notice-") for name in files) == 6


def test_strategies_that_do_not_differ_get_only_the_first_chart():
    files = published(*(History(strategy=name).operations(20) for name in "ab"))
    assert [name for name in files if name.endswith(".png")] == ["charts/outcomes.png"]


def test_the_first_screen_has_the_verdict_three_measures_and_one_chart(comparison):
    first, _, rest = comparison["report.html"].decode().partition("</header>")
    headings = ["Duplicate jobs", "Missed terminal states", "Polling storms"]
    assert re.findall("<h2>(.*?)</h2>", first) == headings
    assert (first.count("<h1>"), first.count("<img"), first.count("<li")) == (1, 1, 0)
    assert "<img" not in re.sub(r"(?s)<details.*</details>", "", rest)
    summary = comparison["summary.md"].decode()
    assert re.findall(r"(?m)^- \*\*(.*?):", summary.partition("###")[0]) == headings


def test_under_an_outage_the_chart_of_times_shows_recovery(comparison):
    text = chart_text(comparison["charts/notice-tunnel.svg"])
    assert "careful: median 2.0 s, p99 2.0 s" in text
    assert "Time since the last fault ended" in text


def test_a_bar_of_requests_reads_true_against_the_labels_of_both_axes():
    history = History().operations(1, shown=32).fault("outage", 5, 30, cuts_off=True)
    history.add(*[h.RequestSeen(20.5, 0, "GET", "/")] * 17)
    name = "charts/requests-tunnel.svg"
    svg = published(history, only=[name])[name].decode()
    found = re.findall(r'translate\(([\d.]+) ([\d.]+)\)">(\d+)<', svg)
    labels = [(int(text), float(x) + BODY.measure(text) * 36, float(y)) for x, y, text in found]
    lowest = max(y for *_, y in labels)
    (_, left), *_, (latest, right) = ((value, x) for value, x, y in labels if y == lowest)
    (_, base), *_, (most, top) = ((value, y) for value, _, y in labels if y < lowest)
    outline = re.search(r'd="([^"]*)" style="[^"]*stroke-width: 0.4', svg)[1]
    corners = [(float(y), float(x)) for x, y in re.findall(r"([\d.]+) ([\d.]+)", outline)]
    (peak, start), (_, end), *_, (floor, _) = sorted(set(corners))
    assert (floor - peak) / (base - top) * most == pytest.approx(17, abs=0.01)
    seconds = [(x - left) / (right - left) * latest for x in (start, end)]
    assert seconds == pytest.approx([20, 21], abs=0.01)
