"""What a check found: each probe's result, and the verdict on them all."""

from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from chaoslab.systems.target.session import TargetError
from chaoslab_reports.checker.causes import UNOBSERVED
from chaoslab_reports.checker.tracebacks import LoggedException
from chaoslab_reports.render.document import Banner
from chaoslab_reports.wording import listed

ProbeVerdict = Literal["pass", "warn", "fail", "unknown"]
WORST_FIRST: tuple[ProbeVerdict, ...] = ("fail", "unknown", "warn", "pass")


@dataclass(frozen=True)
class ProbeResult:
    """A probe's verdict with its evidence. Whatever it quotes from the target is redacted."""

    verdict: ProbeVerdict
    summary: str
    exchange: Sequence[str] = ()  # the requests and answers that show it, one to a line
    fix: str = ""
    tried: bool = True
    applies: bool = True  # to this API, as its file describes it

    @property
    def evidence(self) -> str:
        return "\n".join([self.summary, *self.exchange])


passed = partial(ProbeResult, "pass")
warned = partial(ProbeResult, "warn")
failed = partial(ProbeResult, "fail")
unknown = partial(ProbeResult, "unknown")


def not_tried(reason: str, fix: str = "", *, see: str = "") -> ProbeResult:
    """The result of a probe that could not be tried. `see` is the probe that found why."""
    pointer = f" (see {see})" if see else ""
    return unknown(f"Not tried: {reason}{pointer}.", fix=fix, tried=False)


def inapplicable(reason: str) -> ProbeResult:
    """The result of a probe whose promise this API has no way, or no need, to keep."""
    return unknown(f"Does not apply: {reason}.", tried=False, applies=False)


async def attempt(probe: Awaitable[ProbeResult]) -> ProbeResult:
    """Runs a probe. A request that goes wrong makes its result `unknown`."""
    try:
        return await probe
    except TargetError as error:
        return unknown(error.sentence)


def combined(results: Iterable[ProbeResult]) -> ProbeResult | None:
    """All that one probe found, each thing once, under the worst of their verdicts."""
    distinct: dict[str, ProbeResult] = {}
    for result in sorted(results, key=lambda each: WORST_FIRST.index(each.verdict)):
        distinct.setdefault(result.summary, result)
    if not (kept := list(distinct.values())):
        return None
    exchange = [line for result in kept for line in result.exchange]
    fixes = dict.fromkeys(result.fix for result in kept if result.fix)
    return replace(kept[0], summary=" ".join(distinct), exchange=exchange, fix=" ".join(fixes))


@dataclass(frozen=True)
class Probe:
    """A probe's result, and whether it counts towards the verdict."""

    id: str
    result: ProbeResult
    accepted: bool  # a fail or an unknown that the file lists in [check]
    listed: bool = False  # in [check], whatever its verdict

    @property
    def described(self) -> bool:
        """Whether it applies to the API that the file describes."""
        return self.result.applies


@dataclass(frozen=True)
class CheckResult:
    """The outcome of a whole check."""

    probes: Sequence[Probe]
    executions_observed: bool
    exceptions: Sequence[LoggedException] = ()  # that an `app` logged meanwhile

    def deciding(self, verdict: ProbeVerdict) -> list[str]:
        """The probes with this verdict that count towards the overall one."""
        counting = (probe for probe in self.probes if probe.described and not probe.accepted)
        return [probe.id for probe in counting if probe.result.verdict == verdict]

    @property
    def accepted_but_passing(self) -> list[str]:
        """The probes that the file need no longer accept."""
        return [each.id for each in self.probes if each.listed and each.result.verdict == "pass"]

    @property
    def overall(self) -> Banner:
        accepted = listed(p.id for p in self.probes if p.accepted and p.result.verdict == "fail")
        also = f" Failed, and accepted: {accepted}." if accepted else ""
        limitations = [] if self.executions_observed else [UNOBSERVED]
        if passing := listed(self.accepted_but_passing):
            limitations.append(
                f"Accepted, but passing now: {passing}. Shorten `accept` in [check]."
            )
        if failures := listed(self.deciding("fail")):
            return Banner("fail", f"{failures} failed.{also}", limitations)
        if undecided := listed(self.deciding("unknown")):
            return Banner("inconclusive", f"cannot tell for {undecided}.{also}", limitations)
        reason = "nothing failed but what the file accepts." if accepted else "no probe failed."
        return Banner("pass", reason + also, limitations)
