"""The link model against packets that nftables really drops, and the check's own parts."""

import math
import os
import subprocess
import sys
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from random import Random
from statistics import mean

import pytest
from tools.results import tables
from tools.validate import workers
from tools.validate.loss import __main__ as command
from tools.validate.loss.comparison import compare
from tools.validate.loss.radio import Timeline
from tools.validate.loss.rows import SHORT, Measured, Plan, Row

from lab_runs import needs
from published import published_columns, published_conditions

ROOT = Path(__file__).parents[2]
ROW = Row("request", 500, 0.3)
PLAN = Plan((ROW,), 1, 1, 1e-4, ())


@pytest.mark.programs
def test_the_model_agrees_with_linux_and_a_wrong_one_does_not(tmp_path):
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    needs(not workers.missing_packages(), " and ".join(workers.missing_packages()))
    ended = subprocess.run(
        [sys.executable, "-m", "tools.validate.loss", "--short", "--out", tmp_path],
        capture_output=True,
        text=True,
        cwd=ROOT,
        timeout=170,
    )
    if ended.returncode == 2 and "cannot run here" in ended.stderr:
        pytest.skip(ended.stderr.splitlines()[-1])
    assert ended.returncode == 0, ended.stderr
    found = [row["agreement"] for row in tables.read(tmp_path / "loss.csv")]
    assert found == ["agrees"] * len(SHORT.rows) + ["wrong model rejected"] * len(SHORT.controls)
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


def times(seed, scale=1.0, count=500):
    random = Random(seed)
    return [scale * random.expovariate(1) for _ in range(count)]


def problems(model, kernel, plan=PLAN, **lags):
    return compare(plan, Measured([model]), Measured([kernel], **lags)).problems


def test_two_samples_of_one_distribution_agree():
    assert problems(times(1), times(2)) == []


@pytest.mark.parametrize(
    "kernel",
    [times(2, 2), times(2, 0.5), times(2)[:350] + [math.inf] * 150, times(2, count=100), []],
    ids=["slower", "faster", "often never ends", "seldom starts", "never starts"],
)
def test_a_kernel_that_differs_is_a_problem(kernel):
    assert problems(times(1), kernel) == ["request at 30%: the model and the kernel disagree"]


def test_lag_excuses_only_a_slower_kernel():
    assert problems([1.0] * 500, [1.5] * 500)
    assert not problems([1.0] * 500, [1.5] * 500, lag=0.5)
    assert problems([1.5] * 500, [1.0] * 500, lag=0.5)


def test_a_stated_limit_is_no_problem():
    assert not problems(times(1), times(2, 2), replace(PLAN, rows=(replace(ROW, limit=True),)))


def test_a_control_that_passes_is_a_problem():
    plan = replace(PLAN, controls=((ROW, replace(ROW, loss=0.1)),))
    (problem,) = compare(plan, Measured([times(1), times(2)]), Measured([times(3)])).problems
    assert problem.endswith("a model at 10% passed")


def test_a_disagreement_is_written_down_and_exits_1(tmp_path):
    model = Measured([times(1) for _ in SHORT.modelled])
    kernel = Measured([times(2, 3) for _ in SHORT.rows])
    assert command.publish(compare(SHORT, model, kernel), tmp_path) == 1
    rows = tables.read(tmp_path / "loss.csv")
    assert [row["agreement"] for row in rows].count("DIFFERS") == len(SHORT.rows)
    assert rows[0]["linux_p50_s"] == pytest.approx(3 * math.log(2), rel=0.15)
    assert list(rows[0]) == published_columns("loss.csv")
    assert published_conditions("loss.csv", tmp_path) == published_conditions("loss.csv")


def test_a_missing_program_is_named_and_exits_2(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(workers, "_PATH", os.fspath(tmp_path))
    monkeypatch.setattr(sys, "argv", ["loss", "--out", os.fspath(tmp_path)])
    assert command.main() == 2
    assert "It needs nftables" in capsys.readouterr().err


def test_the_relays_spells_have_the_mean_length_and_fill_the_share():
    random = Random(1)
    seen = [
        [timeline.is_bad(tick / 100) for tick in range(2000)]
        for timeline in (Timeline(random, 0.3, 0.2, 0) for _ in range(60))
    ]
    lengths = [len(list(run)) / 100 for each in seen for bad, run in groupby(each) if bad]
    assert mean(map(mean, seen)) == pytest.approx(0.3, rel=0.1)
    assert mean(lengths) == pytest.approx(0.2, rel=0.1)
