"""Plays scenarios on both engines."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import chaoslab
from chaoslab.engines.sim.engine import simulate
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import load
from chaoslab.scenario.model import Scenario
from chaoslab.scenario.write import write_scenario
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports.checker.run import Run, assess
from chaoslab_reports.history.events import LabLagged


class Pair(NamedTuple):
    scenario: Scenario
    sim: Run
    live: Run
    lag_s: float = 0.0  # the most that the lab fell behind the clock, if that was too much


def play(scenarios: Sequence[Scenario], folder: Path, *, nginx: bool = False) -> list[Pair]:
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"{scenario.name}.toml" for scenario in scenarios]
    for file, scenario in zip(files, scenarios, strict=True):
        file.write_text(write_scenario(scenario), "utf-8")
    chaoslab.run(*files, engine="live", nginx=nginx, out=folder / "live")
    return pair_up(folder)


def pair_up(folder: Path) -> list[Pair]:
    """Each live run in the folder, with a simulation of the same file."""
    lives, pairs = RunFolder.open(folder / "live"), []
    for live in lives.assess():
        scenario = load(str(folder / f"{live.start.scenario}.toml"))
        sim = assess(simulate(RunSpec(scenario, live.start.strategy, "sim", live.start.seed)))
        lags = [e.seconds for e in lives.history_of(live) if isinstance(e, LabLagged)]
        pairs.append(Pair(scenario, sim, live, max(lags, default=0.0)))
    return pairs
