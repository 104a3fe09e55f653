"""The comparison of simulated devices with real Chromium and react-native-sse."""

from dataclasses import replace
from functools import partial

import pytest
from tools.validate.clients import __main__ as command
from tools.validate.clients.cases import CASES
from tools.validate.clients.comparison import MOST_ROUNDS, compare
from tools.validate.clients.real_run import RealRun
from tools.validate.clients.runtimes import missing
from tools.validate.clients.tally import Limit, judge, tally

from chaoslab.engines.sim.engine import simulate
from chaoslab_reports.history.events import EndShown, JobCreated, RequestSeen
from lab_runs import needs

CALM = CASES[0]
VERSIONS = dict.fromkeys(["Chromium", "Node", "react-native-sse", "xmlhttprequest"], "0")


@pytest.mark.programs
def test_real_clients_agree_with_the_model(tmp_path):
    needs(not missing(), missing())
    status = command.main(["--short", "--out", str(tmp_path)])
    text = (tmp_path / "clients.md").read_text()
    assert status == 0, text
    assert text.count("| same |") == sum(case.short for case in CASES) > 0


def changed(kind, change):
    """The calm history, with its last event of that kind replaced by those of `change`."""
    history = simulate(CALM.spec)
    place = max(index for index, event in enumerate(history) if isinstance(event, kind))
    history[place : place + 1] = change(history[place])
    return history


WRONG = {
    "never shown": (EndShown, lambda end: []),
    "the wrong end": (EndShown, lambda end: [EndShown(end.at, end.operation, "failed", end.job)]),
    "late": (EndShown, lambda end: [EndShown(end.at + 2, end.operation, end.state, end.job)]),
    "a second job": (JobCreated, lambda job: [job, JobCreated(job.at, job.operation, "other")]),
    "a request more": (RequestSeen, lambda request: [request, request]),
    "a request less": (RequestSeen, lambda request: []),
    "another route": (RequestSeen, lambda seen: [RequestSeen(seen.at, 0, "GET", "/jobs/j")]),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_history_disagrees(name):
    model = tally(simulate(CALM.spec))
    assert judge(model, model) == "same"
    assert judge(model, tally(changed(*WRONG[name]))) == "DIFFERENT"


def test_a_limit_excuses_only_what_it_states():
    model = tally(simulate(CALM.spec))
    limit = Limit("", ("shown",), {"submit": 2, "stream": 1})
    real = replace(model, requests=limit.requests)
    assert judge(model, real, limit) == "stated limit"
    for change in [{"jobs": 2}, {"outcomes": ("wrong",)}, {"requests": {"submit": 3, "stream": 1}}]:
        assert judge(model, replace(real, **change), limit) == "DIFFERENT"


@pytest.mark.parametrize(("lag_s", "rounds"), [(0.0, 1), (5.0, MOST_ROUNDS)])
def test_a_disagreement_fails_the_command_lag_or_not(monkeypatch, tmp_path, lag_s, rounds):
    played = []

    def play(cases):
        played.append(cases)
        return RealRun([changed(*WRONG["never shown"])], VERSIONS, lag_s)

    monkeypatch.setattr(command, "CASES", [CALM])
    monkeypatch.setattr(command, "missing", lambda: None)
    monkeypatch.setattr(command, "compare", partial(compare, play=play))
    assert command.main(["--out", str(tmp_path)]) == 1
    assert len(played) == rounds
    text = (tmp_path / "clients.md").read_text()
    assert "| missed; 1 job; 1 submit + 1 stream; at never | DIFFERENT |" in text
