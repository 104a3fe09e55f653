"""Marked runs, arranged by fault, safeguard and transport."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from chaoslab_reports.checker.run import Run
from chaoslab_reports.safeguards.catalog import SAFEGUARDS
from chaoslab_reports.safeguards.effect import Answer, Effect, effect_of, is_sound


@dataclass(frozen=True)
class Block:
    """One fault at one moment. Each list has an entry for each transport."""

    name: str
    description: str
    all_on: list[Run | None]
    effects: dict[str, list[Effect]]  # by safeguard

    @property
    def noteworthy(self) -> dict[str, list[Effect]]:
        return {
            safeguard: row
            for safeguard, row in self.effects.items()
            if any(effect.answer not in ("same", "does not apply") for effect in row)
        }


def is_safeguard_grid(runs: Sequence[Run]) -> bool:
    return all(run.start.trial for run in runs)


class SafeguardGrid:
    def __init__(self, runs: Sequence[Run], unfinished: int = 0) -> None:
        self.runs, self.unfinished = runs, unfinished
        self.seed, self.devices = runs[0].start.seed, len(runs[0].start.devices)
        self._runs = {
            (run.start.scenario, trial.transport, trial.without): run
            for run in runs
            if (trial := run.start.trial)
        }
        self.full_grid = next(run.start.trial.full_grid for run in runs if run.start.trial)
        self.transports = [name for name in self.full_grid if any(k[1] == name for k in self._runs)]
        starts = {run.start.scenario: run.start for run in runs}
        calm = next((name for name, start in starts.items() if not start.faults), "")
        self.calm = self._all_on(calm)
        self.blocks = [
            Block(name, start.description, self._all_on(name), self._effects(name))
            for name, start in starts.items()
            if start.faults
        ]

    @property
    def all_on(self) -> list[Run]:
        rows = (self.calm, *(block.all_on for block in self.blocks))
        return [run for row in rows for run in row if run]

    @property
    def inconclusive(self) -> bool:
        cells = (e for block in self.blocks for row in block.effects.values() for e in row)
        unsound = not all(map(is_sound, self.all_on))
        return unsound or any(effect.answer == "inconclusive" for effect in cells)

    def applies(self, safeguard: str, transport: str) -> bool:
        return safeguard not in self.full_grid[transport]

    def across_faults(self, safeguard: str, transport: str) -> Iterator[tuple[Block, Effect]]:
        column = self.transports.index(transport)
        return ((block, block.effects[safeguard][column]) for block in self.blocks)

    def where(self, safeguard: str, transport: str, *answers: Answer) -> list[Block]:
        found = self.across_faults(safeguard, transport)
        return [block for block, effect in found if effect.answer in answers]

    def _all_on(self, scenario: str) -> list[Run | None]:
        return [self._runs.get((scenario, transport, None)) for transport in self.transports]

    def _effects(self, scenario: str) -> dict[str, list[Effect]]:
        return {
            safeguard: [
                effect_of(all_on, self._runs.get((scenario, transport, safeguard)))
                if self.applies(safeguard, transport)
                else Effect("does not apply")
                for transport, all_on in zip(self.transports, self._all_on(scenario), strict=True)
            ]
            for safeguard in SAFEGUARDS
        }
