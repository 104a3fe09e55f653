"""All that `advise` found, as advice.json stores it. Its reports are made from this alone."""

from pathlib import Path

import msgspec

from chaoslab.features.advise.forecast import Forecast
from chaoslab.features.advise.rates import Rate
from chaoslab.features.advise.search import Search
from chaoslab.features.advise.settings import Settings
from chaoslab.features.advise.usual import UsualPick
from chaoslab.store.run_folder import ADVICE
from chaoslab.store.versioned import read_versioned
from chaoslab_reports.history.events import DeviceKind

FORMAT = 1


class Advice(msgspec.Struct, frozen=True, kw_only=True):
    """The recommendation, the question that it answers, and the evidence."""

    format: int
    recommendation: Settings
    to_paste: str
    meets_patience: bool
    command: str
    seed: int
    workload: str  # in words
    patience_s: float
    per_day: int
    mix: dict[DeviceKind, float]
    stacks: tuple[str, ...]
    steps: int
    rates: tuple[Rate, ...]
    assumed: tuple[str, ...]  # of "patience", "per_day" and "mix": those that the user left out
    assumptions: tuple[str, ...]  # the rest, in words
    stand_in: str  # in words, if shorter jobs were simulated
    usual: UsualPick
    search: Search
    devices: int  # in each run behind the forecasts
    forecasts: tuple[Forecast, ...]  # the recommendation's is first

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def stored_advice(folder: Path) -> Advice:
    return read_versioned(folder / ADVICE, Advice, FORMAT)
