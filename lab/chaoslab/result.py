"""What the Python API gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Verdict = Literal["pass", "fail", "inconclusive", "none"]


@dataclass(frozen=True)
class RunResult:
    """One strategy in one scenario, with one seed."""

    scenario: str
    strategy: str
    seed: int
    verdict: Verdict
    # As in results.json, except that a time that never came is `math.inf`, and not None.
    metrics: Mapping[str, float | None] = field(repr=False)
    reasons: tuple[str, ...]  # why it failed or is inconclusive
    replay: str
    limitations: tuple[str, ...] = ()  # what the verdict leaves out


@dataclass(frozen=True, repr=False)
class Result:
    """All the runs of one call. It is true only if it passed."""

    verdict: Verdict  # "none" if there was neither an expectation nor a baseline to meet
    runs: tuple[RunResult, ...]
    regressions: tuple[str, ...]  # against the baseline
    explanation: str  # every problem, with its replay command
    out: Path | None  # where the report is, if it was kept

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def metrics(self) -> Mapping[str, float | None]:
        """Those of the only run."""
        if len(self.runs) != 1:
            raise ValueError(
                f"There are {len(self.runs)} runs. Ask for one strategy and seed, or use `runs`."
            )
        return self.runs[0].metrics

    def assert_passed(self) -> None:
        """Unlike `assert result`, whose message pytest may shorten, this says everything."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(self.explanation)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<{self.verdict}: {self.explanation}>"
