"""What a probe found, and what that means for the exit status."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["pass", "warn", "fail", "unknown"]


@dataclass(frozen=True)
class Finding:
    """Whatever its texts quote from the target has been redacted."""

    verdict: Verdict
    summary: str
    exchange: Sequence[str] = ()
    fix: str = ""

    @property
    def evidence(self) -> str:
        return "\n".join([self.summary, *self.exchange])


@dataclass(frozen=True)
class Probe:
    id: str
    finding: Finding
    described: bool  # the file has the route that it needs
    accepted: bool  # a fail or an unknown that the file lists in [check]


def blocked_by(probe: str, reason: str) -> Finding:
    return Finding("unknown", f"Not tried: {reason} (see {probe}).")


def exit_status(probes: Sequence[Probe]) -> int:
    verdicts = {probe.finding.verdict for probe in probes if probe.described and not probe.accepted}
    return 1 if "fail" in verdicts else 3 if "unknown" in verdicts else 0
