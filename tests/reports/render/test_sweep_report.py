import math
import re

import pytest

from chaoslab_reports.analysis.sweeps import ResultAxis
from chaoslab_reports.history import events as h
from chaoslab_reports.render.charts.scales import key_positions, scale_for
from chaoslab_reports.render.charts.styles import styles_for
from chaoslab_reports.stats.confidence import Estimate
from reports.made_up_histories import REMEDY, History
from reports.made_up_sweeps import around, length, line, loss, point, word
from reports.rendered import MARKUP, Page, chart_text, data_files, printed, published, terminal

CHART = "charts/sweep-fast-sync-wait-p50-s.svg"


@pytest.fixture(scope="module")
def lines():
    histories = line(("wait_p50_s", "peak_rps", "send_p50_s"), a=[1, 2, 3], b=[5, 6, math.inf])
    histories[0].add(h.LabLagged(1, "the link", 3))
    return published(*histories)


def test_a_sweep_has_a_chart_for_each_metric_and_none_for_a_point(lines):
    names = ("sweep-fast-sync-wait-p50-s", "sweep-fast-sync-peak-rps", "timeline")
    expected = [f"charts/{name}.{form}" for name in names for form in ("png", "svg")]
    assert [name for name in lines if name.startswith("charts/")] == expected


def test_a_chart_marks_what_is_no_plain_number(lines):
    text = chart_text(lines[CHART])
    assert all(words in text for words in ("never", "Hollow: inconclusive", "Red ring"))
    assert "One seed gives no interval" in chart_text(lines["charts/sweep-fast-sync-peak-rps.svg"])


def test_the_page_has_every_point_and_its_command(lines):
    page = Page(lines)
    assert "chaoslab run Fast sync[job.duration=3s] --strategy b --seed 1" in page.text
    assert "b went wrong at job length 3s (missed)" in page.text
    assert "No point gave anything to measure send_p50_s on" in page.text
    assert {address[1:] for address in page.addresses if address[0] == "#"} <= page.ids
    assert lines["junit.xml"].count(b"<testsuite ") == 3


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        ([loss(p) for p in range(4)], "Packet loss: 3%"),
        ([loss(p) for p in range(5)], "Down: packet loss"),
        ([word("off"), word("always")], "Down: proxy buffering"),
    ],
)
def test_two_keys_give_panels_or_a_heat_map(seconds, words):
    points = [point([length(s), key], "a", around(s)) for s in (1, 20) for key in seconds]
    assert words in chart_text(published(*points, only=[CHART])[CHART])


def test_a_sweep_in_which_nothing_differs_has_its_sentence_and_no_chart():
    files = published(*line(a=[1, 1], b=[1, 1]))
    assert not any(name.startswith("charts/") for name in files)
    assert "both tie within their intervals" in Page(files).text


def test_a_heat_map_has_each_interval_in_its_cell():
    waits = {("off", 1): around(10), ("off", 2): [math.inf] * 9, ("on", 1): around(30)}
    points = [point([word(label), length(s)], "a", each) for (label, s), each in waits.items()]
    text = chart_text(published(*points, only=[CHART])[CHART])
    assert "off on 1s 9.9 s 9.5\N{EN DASH}10.5 s 29.8 s 28.6\N{EN DASH}31.4 s 2s ✗ never" in text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lengths", [[1], [1, 2]])
def test_users_text_stays_text(lengths):
    keys = [[word(label), length(s)] for label in (MARKUP * 9, "plain") for s in lengths]
    points = (point(each, MARKUP, [n], sweep=f"../{MARKUP}") for n, each in enumerate(keys, 1))
    files = published(*points)
    assert "script" not in Page(files).tags
    assert not re.search(rb"(?<!\\)<script", files["summary.md"].partition(b"```")[0])
    assert "<script>" in chart_text(files["charts/sweep-script-frac-wait-p50-s.svg"])


def test_four_hundred_points_take_no_more_lines_than_four():
    def sizes(side):
        histories = [
            point([length(s), loss(p)], "a", [math.inf], expectations=REMEDY)
            for s in range(side)
            for p in range(side)
        ]
        runs = [history.run() for history in histories]
        summary, text = data_files(runs)["summary.md"], printed(runs)
        assert "### Violated" in summary
        assert f"FAIL in {side**2} of {side**2} runs" in text
        return summary.count("\n"), text.count("\n")

    assert sizes(20) == pytest.approx(sizes(2), abs=2)


@pytest.mark.parametrize(
    ("amounts", "positions"),
    [
        ([1, 10, 100], [0, 0.5, 1]),
        ([0, 1, 10, 100], [0, 0.14, 0.57, 1]),
        ([1, 21, 41], [0, 0.5, 1]),
        ([1, 2, 5], [0, 0.25, 1]),
    ],
)
def test_a_key_gets_a_log_axis_if_its_values_call_for_one(amounts, positions):
    axis = ResultAxis("key", list(map(str, amounts)), amounts)
    assert key_positions(axis)[0] == pytest.approx(positions)


@pytest.mark.parametrize("values", [[0], [0, 900], [0.02, 900], [1, 30], [0.3, 10], [math.inf]])
def test_a_scale_reaches_every_value(values):
    scale = scale_for("wait_p50_s", [Estimate(value, value, value) for value in values])
    assert all(scale.ticks[0] <= v <= scale.ticks[-1] for v in values if v < math.inf)
    assert scale.position(math.inf) == 1


def test_strategies_of_one_scenario_never_share_a_colour():
    names = [f"s{number}" for number in range(30)]
    styles = styles_for(names, [["s0", "s11", "s22"]])
    assert len({styles[name].colour for name in ("s0", "s11", "s22")}) == 3


def test_a_two_way_sweep_gives_its_messages_whatever_it_charts(lines):
    points = (point([length(s)], "a", [1], two_way=True) for s in (1, 2))
    assert "Out of order" in Page(published(*points, only=[])).text
    assert "Out of order" not in Page(lines).text


def test_messages_and_energy_are_given_only_where_there_are_some():
    chat = History(h.MessageSent(1, "d0-1", 1), h.Traffic(300, 0, 0, 12.5), two_way=True)
    files, plain = (published(each.operations(), only=[]) for each in (chat, History()))
    for words in (
        "Out of order",
        "Garbled",
        "Energy per operation (model)",
        "radio_joules (model)",
    ):
        assert words in Page(files).text
        assert words not in Page(plain).text
    assert "careful: 1 of 1 garbled in tunnel" in Page(files).text
    assert b"| tunnel | careful | 1 | 1 | 0 | 0 | never | never |" in files["summary.md"]
    assert "Messages in both directions" in terminal([chat])
    assert "Messages in both directions" not in terminal([History().operations()])
