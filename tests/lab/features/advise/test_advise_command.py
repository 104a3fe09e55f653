"""`chaoslab advise` from end to end, and what other commands make of its folder."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from chaoslab.errors import UsageError
from chaoslab.features.advise import sentences
from chaoslab.features.advise.advice import Advice, stored_advice
from chaoslab.features.advise.report import advice_document
from chaoslab.features.advise.run import save_as, save_in
from chaoslab_reports.render.markdown import to_markdown
from lab_runs import chaoslab, play

HEADLINE = "Use SSE over HTTP/2, with a watchdog of 15 s and fresh connections"
PAYMENT = ("--job", "6s..10s", "--patience", "20s", "--app", "mobile", "--http", "2")


@pytest.fixture(scope="module")
def advised(tmp_path_factory):
    out = tmp_path_factory.mktemp("advise")
    rates = ("--per-day", "50k", "--rate", "nat-drop=2%")
    done = chaoslab("advise", *PAYMENT, *rates, "--devices", 12, "--out", out)
    assert done.returncode == 0, done.stderr
    return out, done.stdout


def test_every_medium_has_the_recommendation_and_the_terminal_ends_in_it(advised):
    out, printed = advised
    stored = json.loads((out / "advice.json").read_text())
    page, summary = ((out / name).read_text() for name in ("report.html", "summary.md"))
    assert stored["recommendation"]["watchdog"] == 15
    assert f"<h1>{HEADLINE}</h1>" in page
    assert HEADLINE in summary
    assert f"```toml\n{stored['to_paste']}\n```" in summary
    assert HEADLINE in printed
    assert printed.split()[-len(stored["to_paste"].split()) :] == stored["to_paste"].split()
    assert "native code" in " ".join(printed.split())
    assert len(list((out / "slides").glob("*.png"))) == 3


def test_only_the_assumed_rates_are_marked(advised):
    out, printed = advised
    assert "nat-drop in 2%, handover every 10 min*" in " ".join(printed.split())
    summary = (out / "summary.md").read_text()
    assert "| nat-drop | in 2% (yours) |" in summary
    assert "| handover | every 10 min (assumed) |" in summary


def test_the_forecast_shows_what_each_safeguard_buys(advised):
    by_name = {each.name: each for each in stored_advice(advised[0]).forecasts}
    own, bare, naive = (by_name[name] for name in ("recommended", "as-advised", "naive"))
    assert own.harmed.value == 0 < own.harmed.high < bare.harmed.low
    assert bare.by_harm["never_shown"] > 1000
    assert bare.by_harm["duplicated"] == 0 < naive.by_harm["duplicated"]
    assert own.by_harm["storming"] == 0 < naive.by_harm["storming"]


def test_a_recommendation_that_the_fresh_runs_contradict_is_flagged(advised):
    advice = stored_advice(advised[0])
    assert not [*sentences.warnings(advice)]
    (warning,) = sentences.warnings(replace(advice, forecasts=advice.forecasts[::-1]))
    assert "harmed fewer" in warning


def test_the_report_is_rebuilt_with_its_recommendation(advised, tmp_path):
    copy = shutil.copytree(advised[0], tmp_path / "copy")
    (copy / "summary.md").unlink()
    done = chaoslab("report", copy)
    assert done.returncode == 0
    assert done.stdout.partition("\n\n")[2] == advised[1].partition("\n\n")[2]
    assert (copy / "summary.md").read_text() == (advised[0] / "summary.md").read_text()
    (copy / "advice.json").write_text("{")
    assert "advice.json is damaged" in chaoslab("report", copy).stderr


def test_advice_of_format_1_still_opens():
    stored = Path(__file__).with_name("advice-format-1.json").read_bytes()
    summary = to_markdown(advice_document(msgspec.json.decode(stored, type=Advice))).decode()
    assert HEADLINE in summary
    assert "| nat-drop | in 2% (yours) |" in summary


def test_chart_and_explain_read_the_folder(advised, tmp_path):
    assert chaoslab("chart", advised[0], "--out", tmp_path / "slide.svg").returncode == 0
    assert "recommended" in (tmp_path / "slide.svg").read_text()
    told = chaoslab("explain", advised[0], "--scenario", "nat-drop", "--strategy", "as-advised")
    assert "dead connection" in told.stdout


def test_the_saved_scenario_runs_the_recommendation(advised):
    text = (advised[0] / "workload.toml").read_text()
    run = play(text.replace("[devices]", "[devices]\ncount = 12"), "recommended").run
    assert (run.start.warnings, run.start.patience, run.metrics["shown"]) == ((), 20, 12)


def test_a_file_is_never_replaced(tmp_path):
    theirs = tmp_path / "workload.toml"
    theirs.write_text("mine")
    with pytest.raises(UsageError, match=r"--save: .* exists"):
        save_as(theirs, "new")
    assert save_in(tmp_path, "new").name == "workload-2.toml"
    assert save_in(tmp_path, "new").name == "workload-2.toml"
    assert theirs.read_text() == "mine"
