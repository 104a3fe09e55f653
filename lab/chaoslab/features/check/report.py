"""The probes' findings, for people and for scripts."""

import json
import textwrap
from collections import Counter
from collections.abc import Sequence

from chaoslab.features.check.findings import WORST_FIRST, Probe, deciding, outcome
from chaoslab_reports.checker.causes import UNOBSERVED
from chaoslab_reports.wording import listed

_INDENT = " " * 9


def as_json(probes: Sequence[Probe], *, executions: bool) -> str:
    rows = [
        {
            "id": probe.id,
            "verdict": probe.finding.verdict,
            "evidence": probe.finding.evidence,
            "fix": probe.finding.fix,
            "accepted": probe.accepted,
        }
        for probe in probes
    ]
    opening = {"verdict": outcome(probes), "summary": _headline(probes)}
    return json.dumps(opening | {"executions_observed": executions, "probes": rows}, indent=2)


def as_text(probes: Sequence[Probe], *, executions: bool) -> str:
    lines = [_wrapped(f"{outcome(probes).upper()}: {_headline(probes)}", "", "")]
    if not executions:
        lines.append(_wrapped(f"Note: {UNOBSERVED}.", "", ""))
    lines.append("")
    for probe in probes:
        finding = probe.finding
        verdict = "FAIL" if finding.verdict == "fail" and not probe.accepted else finding.verdict
        summary = "(accepted) " * probe.accepted + finding.summary
        lines.append(_wrapped(summary, f"{verdict:<9}{probe.id:<20}", " " * 29))
        if finding.exchange:
            lines += ["", *(f"{_INDENT}{line}" for line in finding.exchange), ""]
        if finding.fix:
            label = f"{_INDENT}Fix: " if finding.exchange else " " * 29
            lines.append(_wrapped(finding.fix, label, " " * len(label)))
            lines += [""] * bool(finding.exchange)
    return "\n".join([*lines, "", _tally(probes)]).replace("\n\n\n", "\n\n")


def _headline(probes: Sequence[Probe]) -> str:
    failed, unknown = deciding(probes, "fail"), deciding(probes, "unknown")
    accepted = [probe.id for probe in probes if probe.accepted and probe.finding.verdict == "fail"]
    if failed:
        said = f"{listed(failed)} failed."
    elif unknown:
        said = f"cannot tell for {listed(unknown)}."
    else:
        said = "nothing failed but what the file accepts." if accepted else "no probe failed."
    return said + f" Failed, and accepted: {listed(accepted)}." * bool(accepted)


def _tally(probes: Sequence[Probe]) -> str:
    counts = Counter(
        "not described" if not p.described else "accepted" if p.accepted else p.finding.verdict
        for p in probes
    )
    order = (*WORST_FIRST, "accepted", "not described")
    return ", ".join(f"{counts[word]} {word}" for word in order if counts[word]) + "."


def _wrapped(text: str, first: str, rest: str) -> str:
    return textwrap.fill(
        text,
        100,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
