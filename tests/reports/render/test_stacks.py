"""Every result says which protocol and stacks it is for, and no two of those are mixed."""

import json

import pytest
from junitparser import JUnitXml

from chaoslab_reports.analysis.baseline import compare
from chaoslab_reports.analysis.overall_verdict import overall
from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.analysis.stacks import ran_on
from chaoslab_reports.analysis.timeline import timeline_of
from chaoslab_reports.history.events import ClientStack
from chaoslab_reports.render.sentences.baseline import remark_lines
from chaoslab_reports.render.sentences.timeline import explanation
from chaoslab_reports.render.sentences.verdict import banner
from reports.made_up_histories import REMEDY, History
from reports.rendered import Page, chart_text, data_files, printed, published

NATIVE = {"mobile": ClientStack("react-native", "React Native")}
OKHTTP = {"mobile": ClientStack("okhttp", "OkHttp")}
CHROMIUM = {"web": ClientStack("chromium", "Chromium")}
SAID = "Over HTTP/2, with models of React Native. iOS is unmeasured."


def on(http, stacks=NATIVE, missed=0, **start):
    history = History(protocols=(http,), stacks=stacks, **start)
    return history.operations(40 - missed).operations(missed, shown=None)


@pytest.mark.parametrize(
    ("start", "said"),
    [
        ({"protocols": ("2",), "stacks": NATIVE}, SAID),
        ({"stacks": CHROMIUM, "devices": ("web",)}, "Over HTTP/1.1, with models of Chromium."),
        (
            {},
            "Over HTTP/1.1, with idealised devices, which stand for no real stack. "
            "iOS is unmeasured.",
        ),
        ({"real_app": True, "protocols": ("1.1", "2")}, "Over HTTP/1.1 and HTTP/2."),
        ({"real_app": True, "protocols": ()}, ""),
    ],
    ids=["mobile", "web", "an old history", "a real app", "an app that never came"],
)
def test_only_a_modelled_stack_is_named(start, said):
    assert ran_on([History(**start).events()[0]]) == said


def test_one_protocol_is_said_once():
    runs = [on("2", scenario=name).run() for name in ("tunnel", "lift")]
    for text in (printed(runs), data_files(runs)["summary.md"]):
        assert (text.count("HTTP/"), SAID in text) == (1, True)


def test_the_page_every_chart_and_an_explanation_stand_alone():
    history = on("2", missed=1, capacity=50)
    files = published(history)
    charts = [chart_text(content) for name, content in files.items() if name.endswith(".svg")]
    assert len(charts) == 5
    story = explanation(history.run(), timeline_of(history.events(), "d39-1"))
    assert [text for text in (*charts, Page(files).text, story) if SAID not in text] == []


def test_rows_are_marked_with_what_differs_and_charts_keep_their_file_names():
    histories = on("1.1"), on("2", missed=1, scenario="lift", expectations=REMEDY)
    files = published(*histories, only=["charts/outcomes.svg", "charts/notice-lift.svg"])
    runs = [history.run() for history in histories]
    for text in (printed(runs), files["summary.md"].decode(), Page(files).text):
        for label in ("tunnel (HTTP/1.1)", "lift (HTTP/2)", "lift / careful, seed 1 (HTTP/2)"):
            assert label in text
    assert "lift (HTTP/2)" in chart_text(files["charts/outcomes.svg"])
    assert SAID in chart_text(files["charts/notice-lift.svg"])
    assert "lift (OkHttp)" in printed([on("2").run(), on("2", OKHTTP, scenario="lift").run()])


def test_runs_of_one_scenario_are_pooled_only_on_one_protocol_and_stack():
    histories = on("1.1"), on("2"), on("2", seed=2), on("2", OKHTTP), on("1.1", {})
    matrix = ResultMatrix([history.run() for history in histories])
    assert {matrix.labelled(name, row): row[0].tally.size for name, row in matrix.rows.items()} == {
        "tunnel (HTTP/1.1, React Native)": 40,
        "tunnel (HTTP/2, React Native)": 80,
        "tunnel (HTTP/2, OkHttp)": 40,
        "tunnel (HTTP/1.1, idealised devices)": 40,
    }


def test_the_data_files_carry_the_keys():
    files = data_files([on("2").run()])
    (entry,) = json.loads(files["results.json"])["runs"]
    assert (entry["http"], entry["mobile"], entry["browser"]) == ("2", "react-native", None)
    assert files["operations.csv"].splitlines()[1].endswith(",shown,2,react-native")
    (suite,) = JUnitXml.fromstring(files["junit.xml"].encode())
    assert {p.name: p.value for p in suite.properties()} == {"http": "2", "mobile": "react-native"}
    assert [case.name for case in suite] == ["careful, seed 1, HTTP/2"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (on("1.1"), on("2"), "on HTTP/1.1, not on HTTP/2"),
        (on("2"), on("2", OKHTTP), "on React Native, not on OkHttp"),
        (on("1.1", {}), on("2"), "on HTTP/1.1, not on HTTP/2"),
    ],
    ids=["protocol", "stack", "an old history"],
)
def test_a_baseline_on_another_protocol_or_stack_is_not_compared(old, new, said):
    (pair,) = compare([new.run()], [old.run()], "old").pairs
    assert (pair.standing, remark_lines(pair)) == ("not compared", [f"the baseline ran it {said}"])


def test_each_run_meets_the_baseline_on_its_own_protocol():
    baseline = [on("2", missed=40).run(), on("1.1").run()]
    pairs = compare([on(http, missed=40).run() for http in ("1.1", "2")], baseline, "old").pairs
    assert [pair.standing for pair in pairs] == ["worse", "no worse"]


@pytest.mark.parametrize(("missed", "verdict"), [(0, "pass"), (20, "fail")])
def test_an_idealised_baseline_hides_no_regression_and_is_never_taken_for_a_like(missed, verdict):
    runs = [on("1.1", missed=missed).run()]
    opening = banner(overall(runs, compare(runs, [on("1.1", {}).run()], "old")))
    assert (opening.verdict, "devices were idealised" in opening.reason) == (verdict, True)
    assert "idealised" not in banner(overall(runs, compare(runs, runs, "old"))).reason
