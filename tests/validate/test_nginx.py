"""The gateway against real nginx, and `chaoslab run --nginx`."""

from dataclasses import replace

import psutil
import pytest
from tools.results import tables
from tools.validate.engines.__main__ import report
from tools.validate.nginx.__main__ import check
from tools.validate.nginx.cases import CASES
from tools.validate.nginx.table import write
from tools.validate.nginx.wire import Trial, through_gateway

from chaoslab.errors import UsageError
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.plan.selection import select_runs
from chaoslab.systems.reference import nginx
from lab_runs import chaoslab, needs, needs_toxiproxy
from published import published_columns


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    needs(nginx.find(), "nginx")
    needs_toxiproxy()
    out = tmp_path_factory.mktemp("nginx")
    return out, *check(out, out / "runs", short=True)


def specs_of(*names):
    return select_runs(names, ["default"], engine="live", seeds=[1], devices=None)


@pytest.mark.programs
@pytest.mark.parametrize("index", range(len(CASES)), ids=[case.name for case in CASES])
def test_the_gateway_does_as_nginx_does_or_the_limit_is_stated(checked, index):
    trial = checked[1][index]
    assert (trial.gateway == trial.nginx) == (not trial.case.limit)


@pytest.mark.programs
def test_a_wrong_model_fails_and_so_does_a_limit_that_is_none(checked):
    held = checked[1][0]
    wrong = held._replace(gateway=through_gateway(replace(held.case, proxy=GatewaySettings("off"))))
    needless = held._replace(case=replace(held.case, limit="They differ."))
    assert (held.fails, wrong.fails, needless.fails) == (False, True, True)


def test_the_data_file_tells_agreement_from_a_limit_and_from_a_surprise(tmp_path):
    case, seen = CASES[0], through_gateway(CASES[0])
    other = through_gateway(replace(case, proxy=GatewaySettings("off")))
    excused = replace(case, limit="They differ.")
    trials = [Trial(case, seen, seen), Trial(excused, other, seen), Trial(case, other, seen)]
    write(tmp_path / "nginx.csv", "1", trials)
    rows = tables.read(tmp_path / "nginx.csv")
    assert [row["agreement"] for row in rows] == ["agrees", "stated limit", "UNEXPECTED"]
    assert list(rows[0]) == published_columns("nginx.csv")


@pytest.mark.programs
def test_whole_runs_agree(checked):
    on_time = [each for each in checked[2] if not each.pair.lag_s]
    if not on_time:
        pytest.skip("the machine was too busy for any live run to count")
    assert report(on_time) == 0
    # The gateway does no buffering in these runs, so only nginx can have held the events.
    seen = {each.pair.live.start.strategy: each.counts["progress"].live for each in checked[2]}
    assert seen["no-header"] < seen["default"]


@pytest.mark.programs
def test_the_report_and_the_replay_name_nginx_and_none_is_left(checked):
    out, _, runs = checked
    version = nginx.version_of(nginx.require())
    assert f"nginx {version} did" in (out / "runs/live/report.html").read_text("utf-8")
    assert runs[0].pair.live.replay.endswith("--engine live --nginx")
    assert f"nginx {version}" in (out / "conditions.csv").read_text("utf-8")
    assert "nginx" not in [child.name() for child in psutil.Process().children(recursive=True)]


@pytest.mark.programs
def test_only_scenarios_with_that_buffering_get_nginx():
    needs(nginx.find(), "nginx")
    calm, buffering = nginx.with_real_nginx(specs_of("calm", "nginx-buffering"))
    assert (bool(calm.nginx), bool(buffering.nginx)) == (False, True)
    with pytest.raises(UsageError, match="none of these scenarios has"):
        nginx.with_real_nginx(specs_of("calm"))


def test_a_missing_nginx_is_refused_with_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(nginx, "_SYSTEM_FOLDERS", ())
    with pytest.raises(UsageError, match="apt-get install nginx"):
        nginx.with_real_nginx(specs_of("nginx-buffering"))


@pytest.mark.parametrize("other", [("--engine", "sim"), ("--target", "api.toml")])
def test_it_goes_with_neither_sim_nor_a_target(other, tmp_path):
    done = chaoslab("run", "nginx-buffering", "--nginx", *other, cwd=tmp_path)
    assert (done.returncode, "--nginx" in done.stderr) == (2, True)
