"""The comparison of simulated devices with real OkHttp, Chromium and Firefox."""

import sys
from dataclasses import replace
from functools import partial

import pytest
from tools.results import tables
from tools.validate import workers
from tools.validate.clients import __main__ as command
from tools.validate.clients.app_cases import APP_CASES
from tools.validate.clients.comparison import MOST_ROUNDS, compare
from tools.validate.clients.recordings import Recordings
from tools.validate.clients.runtimes import missing_for_all_stacks
from tools.validate.clients.tally import Limit, judge, tally

from chaoslab.engines.sim.engine import simulate
from chaoslab_clients.stacks import STACKS
from chaoslab_reports.history.events import (
    ConnectionOpened,
    EndShown,
    JobCreated,
    LabLagged,
    RequestSeen,
)
from lab_runs import needs
from published import published_columns, published_conditions

CALM = APP_CASES[0]


@pytest.mark.programs
@pytest.mark.timeout(600)  # a machine that lags has up to three rounds
def test_real_clients_agree_with_the_model(tmp_path, capsys):
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    needs(not workers.missing_packages(), " and ".join(workers.missing_packages()))
    needs(not missing_for_all_stacks(), missing_for_all_stacks())
    status = command.main(["--short", "--out", str(tmp_path)])
    said = "".join(capsys.readouterr())
    if status in (2, 3):  # no namespaces, or too much lag to tell
        pytest.skip(said)
    assert status == 0, said
    assert f"{len(command.SHORT)} of {len(command.SHORT)} cases agree" in said


def test_the_short_form_has_every_stack_on_http2():
    titles = [case.title for case in command.CASES]
    assert len(set(titles)) == len(titles)
    assert set(command.SHORT) <= set(titles)
    short = [case for case in command.CASES if case.title in command.SHORT]
    assert {c.stack.name for c in short if c.spec.scenario.network.http == "2"} == set(STACKS)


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
    "a connection more": (ConnectionOpened, lambda opened: [opened, opened]),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_history_disagrees(name):
    count = partial(tally, counts_connections=True)
    model = count(simulate(CALM.spec))
    assert judge(model, model, CALM.slack_s) == "same"
    assert judge(model, count(changed(*WRONG[name])), CALM.slack_s) == "DIFFERENT"


@pytest.mark.parametrize(
    ("model_s", "real_s", "verdict"),
    [(5, 6.9, "same"), (5, 7.1, "DIFFERENT"), (910, 1000, "same"), (890, 1000, "DIFFERENT")],
)
def test_times_may_differ_by_a_tenth_or_by_the_slack(model_s, real_s, verdict):
    calm = tally(simulate(CALM.spec))
    model, real = (replace(calm, shown_after=(after,)) for after in (model_s, real_s))
    assert judge(model, real, 2) == verdict


def test_a_limit_excuses_only_what_it_states():
    model = tally(simulate(CALM.spec))
    limit = Limit("", ("shown",), {"submit": 2, "stream": 1})
    real = replace(model, requests=limit.requests)
    assert judge(model, real, 1, limit) == "stated limit"
    for change in [{"jobs": 2}, {"outcomes": ("wrong",)}, {"requests": {"submit": 3, "stream": 1}}]:
        assert judge(model, replace(real, **change), 1, limit) == "DIFFERENT"


def stand_in(monkeypatch, history):
    """Makes the command take that history for the real side's. Gives the list of its rounds."""
    rounds = []

    def play(cases, recordings):
        rounds.append(cases)
        recordings.save(CALM, history)

    monkeypatch.setattr(command, "CASES", [CALM])
    monkeypatch.setattr(command, "require_namespaces", lambda: None)
    monkeypatch.setattr(command, "missing_for_all_stacks", lambda: None)
    monkeypatch.setattr(command, "compare", partial(compare, play=play))
    return rounds


@pytest.mark.parametrize(
    ("lag_s", "rounds", "verdict", "status"),
    [(0.0, 1, "DIFFERENT", 1), (0.2, MOST_ROUNDS, "DIFFERENT", 1), (5.0, MOST_ROUNDS, "LAGGED", 3)],
)
def test_a_disagreement_fails_the_command_and_lag_is_named(
    monkeypatch, tmp_path, capsys, lag_s, rounds, verdict, status
):
    history = changed(EndShown, lambda end: [LabLagged(end.at, "the lab", lag_s)])
    played = stand_in(monkeypatch, history)
    assert command.main(["--out", str(tmp_path)]) == status
    assert len(played) == rounds
    (row,) = tables.read(tmp_path / "clients.csv")
    assert (row["real_result"], row["agreement"]) == ("missed, 1 job", verdict)
    assert list(row) == published_columns("clients.csv")
    assert published_conditions("clients.csv", tmp_path) == published_conditions("clients.csv")
    assert "real:  missed, 1 job; 1 stream + 1 submit; shown after never" in capsys.readouterr().out


def test_a_real_history_is_reused_only_when_asked_and_for_the_same_scenario(monkeypatch, tmp_path):
    played = stand_in(monkeypatch, simulate(CALM.spec))
    for options, rounds in [([], 1), (["--reuse"], 1), ([], 2)]:
        assert command.main(["--out", str(tmp_path), *options]) == 0
        assert len(played) == rounds
    other = replace(CALM, text=CALM.text.replace('"8s"', '"9s"'))
    assert Recordings(tmp_path / "clients").load(other) is None
