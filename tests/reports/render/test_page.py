import base64
import io
import re

import pytest
from PIL import Image

from chaoslab_reports.history import events as h
from chaoslab_reports.render.charts.styles import styles_for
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
        "careful held up in tunnel",
        "deaf went wrong in tunnel (20 of 20 missed)",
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
        ("outcomes", "20 of 20 missed"),
        ("outcomes", "2 planned runs did not finish"),
        ("harms", "20 of 20 missed (at least 84%)"),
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
    assert [name for name in files if name.endswith(".png")] == ["charts/outcomes.png"]
    assert "no job ran" in Page(files).text


def test_nothing_wrong_needs_no_history_and_draws_the_same_bytes_twice():
    runs = [History().operations(3, shown=10).run()]
    first, second = (dict(report_of(runs, pytest.fail).files()) for _ in range(2))
    assert first == second
    assert "charts/timeline.png" not in first


def test_a_six_hour_run_keeps_its_peak():
    history = History(end=21_600).operations(7, tap=9000, done=9010, shown=None)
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
    assert f"{tamed} went wrong in ../決済" in Page(files).text
    assert f"{tamed}: median never" in chart_text(files["charts/notice-scenario.svg"])
    assert all(re.fullmatch(r"(charts/)?[a-z0-9-]+\.[a-z]+", name) for name in files)
    assert sum(name.startswith("charts/notice-") for name in files) == 6
