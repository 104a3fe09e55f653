"""A check's result as a document for people, and as JSON for scripts."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from chaoslab.features.check.results import WORST_FIRST, CheckResult, Probe
from chaoslab_reports.render import document as doc
from chaoslab_reports.render.reports.own_code import own_code_sections
from chaoslab_reports.render.sentences.own_code import own_code_lines

_TONES: dict[str, doc.Tone] = {"FAIL": "bad", "unknown": "unclear", "warn": "costly"}


def as_json(check: CheckResult) -> str:
    rows = [
        {
            "id": probe.id,
            "verdict": probe.result.verdict,
            "evidence": probe.result.evidence,
            "fix": probe.result.fix,
            "accepted": probe.accepted,
            "applies": probe.described,
        }
        for probe in check.probes
    ]
    opening = {"verdict": check.overall.verdict, "summary": check.overall.reason}
    rest = {
        "executions_observed": check.executions_observed,
        "accepted_but_passing": check.accepted_but_passing,
        "probes": rows,
        **({"own_code": own_code_lines([], check.exceptions)} if check.exceptions else {}),
    }
    return json.dumps(opening | rest, indent=2)


def as_document(check: CheckResult) -> doc.Document:
    blocks = [
        *own_code_sections([], check.exceptions),
        *_probe_blocks(check.probes),
        doc.Paragraph(_tally(check.probes)),
    ]
    return doc.Document(title="chaoslab check", banner=check.overall, answer=blocks)


def _probe_blocks(probes: Sequence[Probe]) -> Iterator[doc.Block]:
    """A row for each probe. An exchange breaks the rows, since it needs the whole width."""
    rows: list[tuple[doc.Line, doc.Line | list[doc.Line]]] = []
    width = max(len(probe.id) for probe in probes)
    for probe in probes:
        result = probe.result
        verdict: str = "FAIL" if result.verdict == "fail" and not probe.accepted else result.verdict
        verdict = verdict if probe.described else "n/a"
        term = doc.Phrase(f"{verdict:<9}{probe.id:<{width}}", _TONES.get(verdict, "plain"))
        summary = "(accepted) " * probe.accepted + result.summary
        advice = [result.fix] if result.fix and not result.exchange else []
        rows.append((term, [summary, *advice]))
        if result.exchange or probe is probes[-1]:
            yield doc.Definitions(rows)
            rows = []
        if result.exchange:
            yield doc.Bullets(result.exchange, verbatim=True)
            yield doc.Paragraph(result.fix and f"Fix: {result.fix}")


def _tally(probes: Sequence[Probe]) -> str:
    counts = Counter(
        "not applicable" if not p.described else "accepted" if p.accepted else p.result.verdict
        for p in probes
    )
    order = (*WORST_FIRST, "accepted", "not applicable")
    return ", ".join(f"{counts[word]} {word}" for word in order if counts[word]) + "."
