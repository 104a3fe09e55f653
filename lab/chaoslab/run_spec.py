"""One run to make: a scenario, a strategy, an engine and a seed."""

import shlex
from dataclasses import dataclass

from chaoslab.plan import device_kinds
from chaoslab.scenario.describe import assumptions, describe_fault
from chaoslab.scenario.model import Engine, Scenario
from chaoslab_clients.strategy import Strategy, describe
from chaoslab_reports.expectations import Expectation
from chaoslab_reports.history import FORMAT, RunStarted


@dataclass(frozen=True)
class RunSpec:
    scenario: Scenario
    strategy_name: str
    engine: Engine = "sim"
    seed: int = 1

    @property
    def strategy(self) -> Strategy:
        return self.scenario.strategies[self.strategy_name]

    def expectations(self) -> tuple[Expectation, ...]:
        scenario = self.scenario
        return tuple(
            expect.expectation
            for expect in scenario.expect
            if self.strategy_name in (expect.strategies or scenario.compare)
            and expect.engine in (None, self.engine)
            and scenario.devices.count >= expect.min_devices
        )

    def replay_command(self) -> str:
        scenario = self.scenario
        words = ["chaoslab", "run", scenario.argument, "--strategy", self.strategy_name]
        words += ["--seed", str(self.seed), "--devices", str(scenario.devices.count)]
        return shlex.join(words + (["--engine", self.engine] if self.engine != "sim" else []))

    def first_event(self) -> RunStarted:
        scenario = self.scenario
        return RunStarted(
            at=0.0,
            format=FORMAT,
            scenario=scenario.name,
            strategy=self.strategy_name,
            engine=self.engine,
            seed=self.seed,
            duration=scenario.duration,
            patience=scenario.patience,
            devices=device_kinds(scenario),
            capacity=scenario.proxy.capacity,
            faults=tuple(describe_fault(fault) for fault in scenario.faults),
            expectations=self.expectations(),
            description=scenario.description,
            strategy_description=describe(self.strategy),
            assumptions=assumptions(scenario),
        )
