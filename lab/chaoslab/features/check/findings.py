"""What a probe found, and what that means for the whole check."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["pass", "warn", "fail", "unknown"]
Outcome = Literal["pass", "fail", "inconclusive"]

WORST_FIRST: tuple[Verdict, ...] = ("fail", "unknown", "warn", "pass")
_EXIT_STATUS: dict[Outcome, int] = {"pass": 0, "fail": 1, "inconclusive": 3}


@dataclass(frozen=True)
class Finding:
    """A verdict with its evidence. Whatever its texts quote from the target has been redacted."""

    verdict: Verdict
    summary: str
    exchange: Sequence[str] = ()
    fix: str = ""

    @property
    def evidence(self) -> str:
        return "\n".join([self.summary, *self.exchange])

    @property
    def was_tried(self) -> bool:
        return not self.summary.startswith("Not tried")


@dataclass(frozen=True)
class Probe:
    """One row of the output."""

    id: str
    finding: Finding
    described: bool  # the file has the route that it needs
    accepted: bool  # a fail or an unknown that the file lists in [check]


def blocked_by(probe: str, reason: str) -> Finding:
    return Finding("unknown", f"Not tried: {reason} (see {probe}).")


def combined(findings: Iterable[Finding]) -> Finding | None:
    """All that one probe found, each thing once, under the worst of their verdicts."""
    distinct: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda each: WORST_FIRST.index(each.verdict)):
        distinct.setdefault(finding.summary, finding)
    if not (kept := list(distinct.values())):
        return None
    exchange = [line for finding in kept for line in finding.exchange]
    fixes = dict.fromkeys(finding.fix for finding in kept if finding.fix)
    return Finding(kept[0].verdict, " ".join(distinct), exchange, " ".join(fixes))


def deciding(probes: Sequence[Probe], verdict: Verdict) -> list[str]:
    """The probes with this verdict that count towards the outcome."""
    return [p.id for p in probes if p.described and not p.accepted and p.finding.verdict == verdict]


def outcome(probes: Sequence[Probe]) -> Outcome:
    if deciding(probes, "fail"):
        return "fail"
    return "inconclusive" if deciding(probes, "unknown") else "pass"


def exit_status(probes: Sequence[Probe]) -> int:
    return _EXIT_STATUS[outcome(probes)]
