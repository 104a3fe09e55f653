"""The presets are what the examples prove, and the audit catches a verdict that is wrong."""

import re
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from tools.examples.__main__ import unlike_live
from tools.examples.audit import Work, audit_probes, audit_run, read_ledger
from tools.examples.servers import EXAMPLES, as_app

import chaoslab
from chaoslab.target_file.load import parse_target

PRESETS = Path(chaoslab.__file__).parent / "presets"
ONCE, TWICE, CANCELLED, LOST = Work(1, 1), Work(2, 2), Work(1, 0, 1), Work(1)

each_example = pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)


def test_every_preset_has_an_example():
    assert {file.stem for file in PRESETS.glob("*.toml")} == {e.preset for e in EXAMPLES.values()}


@each_example
def test_an_example_is_its_preset_but_for_where_it_runs_and_its_ledger(example):
    preset = tomllib.loads((PRESETS / f"{example.preset}.toml").read_text("utf-8"))
    target = tomllib.loads((example.folder / example.file).read_text("utf-8"))
    for own in ("start", "job_timeout", "executions"):
        del target[own]
    assert target | {"base_url": preset["base_url"]} == preset


@each_example
def test_a_preset_loads_with_and_without_its_log_and_so_does_its_example(example):
    def load(text):
        return parse_target(text, "a.toml", {"APP_PASSWORD": "sesame"}, folder=example.folder)

    preset = (PRESETS / f"{example.preset}.toml").read_text("utf-8")
    head, log = preset.split("# [executions]")
    assert load(preset).executions is None
    assert load(f"{head}[executions]{log.replace('# ', '')}").executions
    assert load((example.folder / example.file).read_text("utf-8")).start


@each_example
def test_an_example_as_an_app_has_the_same_replicas_and_paths(example):
    text = (example.folder / example.file).read_text("utf-8")
    live, sim = tomllib.loads(text), tomllib.loads(as_app(text, example.app))
    urls = [live["base_url"]] if isinstance(live["base_url"], str) else live["base_url"]
    assert (sim["app"], sim["replicas"], "start" in sim) == (example.app, len(urls), False)
    prefix = re.sub(r"http://[^/]+", "", urls[0])
    assert sim["submit"]["path"] == prefix + live["submit"]["path"]


def test_a_verdict_unlike_the_live_one_is_named():
    def rows(**verdicts):
        same = {"server": "a", "lab_reads_ledger": "yes"}
        return [same | {"check": check, "verdict": said} for check, said in verdicts.items()]

    found = unlike_live(rows(kill="pass", cors="pass", hunt="fail"), rows(kill="fail", cors="pass"))
    assert list(found) == ["  UNLIKE LIVE kill: pass here, and fail there"]


@each_example
def test_every_version_is_pinned_and_names_no_host(example):
    pins = (example.folder / "requirements.txt").read_text("utf-8").splitlines()
    assert [pin for pin in pins if not re.fullmatch(r"[\w.-]+==[\w.]+( ; [^/]+)?", pin)] == []
    assert f"=={example.version}\n" in (example.folder / "requirements.in").read_text("utf-8")


def test_a_ledger_is_counted_by_operation():
    text = "start a 1.0\nstart a1 1.1\nstart a 1.2\ncancel a 2.0\nend a 6.0\n"
    assert read_ledger(text) == {"a": Work(2, 1, 1), "a1": Work(1)}


def claims(verdict, work, *, reads_ledger=True, **said):
    usual = {"jobs_created": 1, "failed_jobs": 0, "outcome": "shown", "harms": ()}
    operations = {"a": SimpleNamespace(**usual | said)}
    audited = audit_run("kill", verdict, operations, {"a": work}, reads_ledger=reads_ledger)
    return " ".join(audited.disagreements)


@pytest.mark.parametrize(
    ("verdict", "work", "said", "words"),
    [
        ("fail", ONCE, {"jobs_created": 2}, "to have made 2 jobs"),
        ("fail", ONCE, {"failed_jobs": 1}, "to have failed"),
        ("fail", LOST, {}, "shown its success"),
        ("fail", TWICE, {}, "not reported as a duplicate"),
        ("fail", CANCELLED, {"failed_jobs": 1}, "not reported as harmed"),
        ("pass", TWICE, {"reads_ledger": False}, "passed"),
        ("pass", CANCELLED, {"reads_ledger": False, "failed_jobs": 1}, "passed"),
        ("pass", Work(), {"outcome": "undecided"}, "passed"),
    ],
)
def test_a_run_that_the_ledger_contradicts_is_caught(verdict, work, said, words):
    assert words in claims(verdict, work, **said)


def test_a_run_that_the_ledger_bears_out_is_not():
    assert claims("pass", ONCE) == ""
    assert claims("fail", TWICE, jobs_created=2, harms=("duplicated",)) == ""
    assert claims("fail", CANCELLED, failed_jobs=1, harms=("failed",)) == ""
    assert claims("fail", Work(), failed_jobs=1, harms=("failed",)) == ""
    assert claims("inconclusive", TWICE, reads_ledger=False) == ""


@pytest.mark.parametrize(
    ("probe", "operation", "harm"),
    [
        ("key-replay", "first", TWICE),
        ("key-concurrent", "second", TWICE),
        ("key-abandoned", "abandoned-1", TWICE),
        ("work-once", "lone", TWICE),
        ("events-drop", "lone", CANCELLED),
    ],
)
def test_a_probe_must_fail_just_when_the_ledger_has_its_harm(probe, operation, harm):
    def is_caught(verdict, work):
        ledger = {"run-first": ONCE, f"run-{operation}": work, f"other-{operation}x": harm}
        probes = [SimpleNamespace(id=probe, verdict=verdict, tried=True)]
        (audited,) = audit_probes(probes, ledger, uploads=False)
        return bool(audited.disagreements)

    assert [is_caught("pass", harm), is_caught("fail", ONCE)] == [True, True]
    assert [is_caught("fail", harm), is_caught("pass", ONCE)] == [False, False]


@pytest.mark.parametrize(("verdict", "caught"), [("pass", True), ("fail", False)])
def test_a_cut_upload_whose_retry_never_ran_must_fail(verdict, caught):
    probes = [SimpleNamespace(id="key-abandoned", verdict=verdict, tried=True)]
    (audited,) = audit_probes(probes, {"run-first": ONCE, "run-abandoned": ONCE}, uploads=True)
    assert bool(audited.disagreements) == caught
