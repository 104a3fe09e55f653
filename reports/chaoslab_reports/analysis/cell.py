"""How one strategy stood up to one scenario."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

from chaoslab_reports.analysis.tally import Tally
from chaoslab_reports.checker.run import Run
from chaoslab_reports.checker.verdicts import Verdict
from chaoslab_reports.history.expectations import DeviceKind
from chaoslab_reports.stats.comparison import ALPHA, compare_counts
from chaoslab_reports.wording import between, counted

Standing = Literal["held up", "went wrong", "unclear"]

STORM_FROM = 30.0  # requests per waiting device per minute
STORM_LASTS_S = 15.0  # any backoff is quick at first

_WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass", "none")


class Cell:
    """One strategy in one scenario, over all seeds."""

    def __init__(self, scenario: str, strategy: str, runs: list[Run]) -> None:
        self.scenario, self.strategy, self.runs = scenario, strategy, runs
        self.verdict = min((run.verdict for run in runs), key=_WORST_FIRST.index)
        self.inconclusive = sum(run.verdict == "inconclusive" for run in runs)
        usable = [run for run in runs if run.proves_harm or run.verdict != "inconclusive"]
        went_wrong = any(o.harms for run in usable for o in run.operations)
        # Harm is claimed only where it is proven, and its absence only if every run is conclusive.
        self.counted = usable if went_wrong else runs
        self.tally = Tally(o for run in self.counted for o in run.operations)
        unclear = self.inconclusive or self.tally.undecided or self.tally.awaiting
        self.standing: Standing = (
            "went wrong" if went_wrong else "unclear" if unclear else "held up"
        )

    @cached_property
    def by_kind(self) -> dict[DeviceKind, Tally]:
        operations = [operation for run in self.counted for operation in run.operations]
        kinds = sorted({operation.kind for operation in operations}, reverse=True)
        return {kind: Tally(o for o in operations if o.kind == kind) for kind in kinds}

    @property
    def is_control(self) -> bool:
        """Whether the scenario expects this strategy to go wrong."""
        return any(check.needs_harm for run in self.runs for check in run.checks)

    @property
    def kinds_differ(self) -> bool:
        """Whether the two kinds of device were harmed at clearly different rates."""
        if len(self.by_kind) < 2:
            return False
        one, other = ((tally.harmed, tally.size) for tally in self.by_kind.values())
        return compare_counts(one, other, ALPHA / 2).significant  # either may be the worse

    @property
    def was_cut_off(self) -> bool:
        """Whether a fault kept the server from an app that was running."""
        faults = (window.began for run in self.counted for window in run.fault_windows)
        return any(fault.cuts_off and not fault.background for fault in faults)

    @property
    def waited_cut_off(self) -> bool:
        """Whether that went on for long enough that a rate per minute means something."""
        parts = (part for run in self.counted for part in run.by_device["storm_rate"].values())
        waits = (minutes for _, minutes in parts)
        return self.was_cut_off and max(waits, default=0.0) * 60 >= STORM_LASTS_S

    @property
    def stormed(self) -> bool:
        """A high rate is a storm only if it goes on, while the requests cannot be answered."""
        rates = self.per_seed("storm_rate")
        high = bool(rates) and rates[0] >= STORM_FROM
        return high and self.waited_cut_off and self.standing != "unclear"

    @property
    def requests_per_operation(self) -> float | None:
        return sum(self.per_seed("requests")) / self.tally.size if self.tally.size else None

    @property
    def bytes_per_operation(self) -> float | None:
        return self._pooled_mean("bytes")

    @property
    def joules_per_operation(self) -> float | None:
        return self._pooled_mean("radio_joules")

    @property
    def connections_per_operation(self) -> float | None:
        total = sum(self.per_seed("connections"))
        return total / self.tally.size if total and self.tally.size else None

    @property
    def least_sample(self) -> int:
        """The fewest operations that the standing rests on."""
        return (self.tally.exposed or self.tally).size

    def _pooled_mean(self, metric: str) -> float | None:
        runs = [run for run in self.counted if run.metrics[metric] is not None]
        total = sum((run.metrics[metric] or 0) * len(run.operations) for run in runs)
        return total / sum(len(run.operations) for run in runs) if total else None

    def per_seed(self, metric: str) -> list[float]:
        """Lowest first, for a metric that cannot be pooled."""
        return sorted(v for run in self.counted if (v := run.metrics[metric]) is not None)

    def spread(self, metric: str, worded: Callable[[float | None], str]) -> str:
        """The metric, or its range over the seeds."""
        return between([worded(value) for value in self.per_seed(metric)] or [worded(None)])

    def findings(self, of: str = " of ") -> list[str]:
        """The counts behind the standing, such as "3 of 500 duplicated"."""
        tally = self.tally
        counts = {**tally.harms, "undecided": tally.undecided, "awaiting messages": tally.awaiting}
        found = [f"{count:,}{of}{tally.size:,} {name}" for name, count in counts.items() if count]
        if not found:
            found = [f"{tally.size:,}{of}{tally.size:,} shown" if tally.size else "no operations"]
        if (exposed := tally.exposed) and exposed.size < tally.size:
            found.append(_of_exposed(exposed, of))
        if left_out := len(self.runs) - len(self.counted):
            found.append(f"{counted(left_out, 'inconclusive seed')} left out")
        return found


def _of_exposed(exposed: Tally, of: str) -> str:
    if not exposed.size:
        return "none exposed"
    if exposed.harmed:
        return f"{exposed.harmed:,}{of}{exposed.size:,} exposed harmed"
    return f"{exposed.outcomes['shown']:,}{of}{exposed.size:,} exposed shown"
