"""What `verify` stores beside its runs, and the one verdict on its probes and scenarios."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from chaoslab_reports.analysis.overall_verdict import overall
from chaoslab_reports.checker.doubts import COUNT_WOULD_SETTLE
from chaoslab_reports.checker.run import Run
from chaoslab_reports.checker.tracebacks import LoggedException
from chaoslab_reports.checker.verdicts import Verdict
from chaoslab_reports.history.events import Event
from chaoslab_reports.history.index import HistoryIndex

FORMAT = 2  # format 1 is the same without a hunt, which its readers would take for a pass
HUNT = "hunt"  # among the scenarios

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


class HuntRecord(msgspec.Struct, frozen=True, kw_only=True):
    """What the short hunt of an `app` came to. Its case, if any, is one of the runs."""

    schedules: int  # that were tried
    operations: int  # in those that were survived
    harmful: bool
    problem: str = ""  # why it proves nothing
    apart: int = 0  # schedules whose harm is accepted, or is not the server's doing
    uncounted: int = 0  # schedules that only a count of executions could have judged
    without: tuple[str, ...] = ()  # the probes and scenarios whose flaws it did not look for

    @property
    def survived(self) -> int:
        return self.schedules - self.apart - self.uncounted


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
    hunt: HuntRecord | None = None  # once one has ended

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
    hunt: HuntRecord | None = None  # if it is the hunt, whose only trial is then its case

    @property
    def verdict(self) -> Verdict:
        found = _worst(trial.verdict for trial in self.trials)
        if self.id != HUNT:
            return found
        if self.hunt and self.hunt.harmful:
            return "fail" if found == "fail" else "inconclusive"  # its case did not replay
        return "pass" if self.hunt and not self.hunt.problem else "inconclusive"

    @property
    def runs(self) -> list[Run]:
        return [trial.run for trial in self.trials if trial.run]

    @property
    def accepted(self) -> bool:
        """Whether the file excuses it. A scenario that was never played out has no excuse."""
        played = len(self.runs) == len(self.trials) and (self.id != HUNT or self.hunt is not None)
        return self.in_accept and self.verdict != "pass" and played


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
        found = [*self.record.limitations, *overall(self.runs).limitations]
        if (hunt := self.record.hunt) and hunt.uncounted:
            found.append(
                f"{hunt.uncounted} of the hunt's {hunt.schedules} schedules could not be judged; "
                + COUNT_WOULD_SETTLE
            )
        return list(dict.fromkeys(found))


def judge(record: Verification, runs: Sequence[Run], history_of: HistoryOf) -> Verified:
    by_name = {run.start.scenario: run for run in runs}

    def trial(scenario: ScenarioRecord, http: str) -> Trial:
        run = by_name.get(scenario.runs[http])
        if run is None or scenario.id not in ("lost-response", "double-tap"):
            return Trial(http, run)
        operations = HistoryIndex(history_of(run)).operations.values()
        return Trial(http, run, missed_submit=all(each.submits < 2 for each in operations))

    def result(scenario: ScenarioRecord) -> ScenarioResult:
        trials = [trial(scenario, http) for http in scenario.runs]
        hunt = record.hunt if scenario.id == HUNT else None
        return ScenarioResult(
            scenario.id, scenario.words, trials, scenario.id in record.accept, hunt
        )

    return Verified(record, list(map(result, record.scenarios)))


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    return "fail" if "fail" in found else "inconclusive" if "inconclusive" in found else "pass"
