"""What `verify` stores beside its runs, and the one verdict on its probes and scenarios."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from chaoslab_reports.analysis.overall_verdict import overall
from chaoslab_reports.checker.run import Run
from chaoslab_reports.checker.tracebacks import LoggedException
from chaoslab_reports.checker.verdicts import Verdict
from chaoslab_reports.history.events import Event
from chaoslab_reports.history.index import HistoryIndex

FORMAT = 1

HistoryOf = Callable[[Run], Iterable[Event]]


class ProbeRecord(msgspec.Struct, frozen=True, kw_only=True):
    """What one probe found. Whatever it quotes from the target is redacted."""

    id: str
    verdict: Literal["pass", "warn", "fail", "unknown"]
    summary: str
    exchange: tuple[str, ...]
    fix: str
    tried: bool
    applies: bool  # to an API of this shape
    accepted: bool


class ScenarioRecord(msgspec.Struct, frozen=True):
    """One scenario that was planned."""

    id: str
    words: str
    runs: dict[str, str]  # by protocol: the scenario's name in that run's history


class Verification(msgspec.Struct, frozen=True, kw_only=True):
    """The content of verify.json. With the runs' histories, the report is made from this alone."""

    format: int = FORMAT
    target: str
    job_s: float | None  # None if no job could be followed, and so no scenario was played
    problem: str  # why not
    accept: tuple[str, ...]
    probes: tuple[ProbeRecord, ...]
    scenarios: tuple[ScenarioRecord, ...]
    left_out: dict[str, str]  # what was not planned, and why
    limitations: tuple[str, ...]
    exceptions: tuple[LoggedException, ...] = ()  # that an `app` logged during the probes

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


@dataclass(frozen=True)
class Trial:
    """One scenario on one protocol."""

    http: str
    run: Run | None  # None if it was not played to its end
    missed_submit: bool = False  # it was about a repeated submit, and none came

    @property
    def verdict(self) -> Verdict:
        if self.run and self.run.verdict == "fail":
            return "fail"
        held = self.run and self.run.verdict == "pass" and not self.missed_submit
        return "pass" if held else "inconclusive"


@dataclass(frozen=True)
class ScenarioResult:
    """One scenario on all its protocols."""

    id: str
    words: str
    trials: Sequence[Trial]
    in_accept: bool

    @property
    def verdict(self) -> Verdict:
        return _worst(trial.verdict for trial in self.trials)

    @property
    def runs(self) -> list[Run]:
        return [trial.run for trial in self.trials if trial.run]

    @property
    def accepted(self) -> bool:
        """Whether the file excuses it. A scenario that was never played out has no excuse."""
        return self.in_accept and self.verdict != "pass" and len(self.runs) == len(self.trials)


@dataclass(frozen=True)
class Verified:
    """A verification, judged."""

    record: Verification
    scenarios: Sequence[ScenarioResult]

    @property
    def runs(self) -> list[Run]:
        return [run for scenario in self.scenarios for run in scenario.runs]

    @property
    def probes(self) -> list[ProbeRecord]:
        """Those that apply."""
        return [probe for probe in self.record.probes if probe.applies]

    def having(self, verdict: Verdict, *, accepted: bool = False) -> list[str]:
        """The probes and scenarios that failed, or that were inconclusive."""
        word = "unknown" if verdict == "inconclusive" else verdict
        return [
            *(p.id for p in self.probes if (p.verdict, p.accepted) == (word, accepted)),
            *(s.id for s in self.scenarios if (s.verdict, s.accepted) == (verdict, accepted)),
        ]

    @property
    def verdict(self) -> Verdict:
        deciding: tuple[Verdict, ...] = ("fail", "inconclusive")
        return _worst(filter(self.having, deciding))

    @property
    def accepted_but_passing(self) -> list[str]:
        passing = [probe.id for probe in self.probes if probe.verdict == "pass"]
        passing += [scenario.id for scenario in self.scenarios if scenario.verdict == "pass"]
        return [name for name in passing if name in self.record.accept]

    @property
    def limitations(self) -> list[str]:
        return list(dict.fromkeys((*self.record.limitations, *overall(self.runs).limitations)))


def judge(record: Verification, runs: Sequence[Run], history_of: HistoryOf) -> Verified:
    by_name = {run.start.scenario: run for run in runs}

    def trial(scenario: ScenarioRecord, http: str) -> Trial:
        run = by_name.get(scenario.runs[http])
        if run is None or scenario.id not in ("lost-response", "double-tap"):
            return Trial(http, run)
        operations = HistoryIndex(history_of(run)).operations.values()
        return Trial(http, run, missed_submit=all(each.submits < 2 for each in operations))

    scenarios = [
        ScenarioResult(s.id, s.words, [trial(s, http) for http in s.runs], s.id in record.accept)
        for s in record.scenarios
    ]
    return Verified(record, scenarios)


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    return "fail" if "fail" in found else "inconclusive" if "inconclusive" in found else "pass"
