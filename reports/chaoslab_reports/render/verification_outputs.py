"""The whole output of `verify`: its document, and results.json and junit.xml for scripts."""

import io
import json
from collections.abc import Mapping, Sequence

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from chaoslab_reports.analysis.overall_verdict import overall
from chaoslab_reports.analysis.verification import HistoryOf, Verified
from chaoslab_reports.render.data_files import operations_csv, results_json
from chaoslab_reports.render.escaping import printable
from chaoslab_reports.render.outputs import Report
from chaoslab_reports.render.reports.verify import verification_document
from chaoslab_reports.render.sentences.own_code import own_code_lines
from chaoslab_reports.render.sentences.verification import (
    Finding,
    banner,
    not_tried,
    of_probe,
    of_scenario,
)

Findings = Mapping[str, Sequence[Finding]]  # under "probes" and "scenarios"


def verification_report(found: Verified, history_of: HistoryOf, folder: str) -> Report:
    """`folder` is how a command names the results."""
    probes = [of_probe(each) for each in found.probes]
    scenarios = [of_scenario(each, found, history_of) for each in found.scenarios]
    findings = {"probes": probes, "scenarios": scenarios}
    files = {
        "operations.csv": operations_csv(found.runs),
        "results.json": _results_json(found, findings),
        "junit.xml": _junit_xml(found, findings),
    }
    document = verification_document(found, probes, scenarios, folder)
    return Report(document, banner(found).exit_status, lambda: files)


def _results_json(found: Verified, findings: Findings) -> bytes:
    """That of any folder of runs, under the verdict on the probes and scenarios together."""
    opening = banner(found)
    document = json.loads(results_json(found.runs, overall(found.runs)))
    runs, told = document.pop("runs"), own_code_lines(found.runs, found.record.exceptions)
    document |= {
        "verdict": opening.verdict,
        "exit_status": opening.exit_status,
        "reason": opening.reason,
        "limitations": opening.limitations,
        **{group: list(map(_entry, own)) for group, own in findings.items()},
        "not_tried": not_tried(found),
        "accepted_but_passing": found.accepted_but_passing,
        **({"own_code": told} if told else {}),
        "runs": runs,
    }
    return f"{json.dumps(document, indent=2)}\n".encode()


def _entry(finding: Finding) -> dict[str, object]:
    keys = ("id", "verdict", "evidence", "fix", "accepted", *["replay"] * bool(finding.replay))
    return {key: getattr(finding, key) for key in keys}


def _junit_xml(found: Verified, findings: Findings) -> bytes:
    document = JUnitXml(printable(f"chaoslab {banner(found).line}"))
    suites = {group: [_case(group, each) for each in own] for group, own in findings.items()}
    suites["not tried"] = []
    for name, reason in not_tried(found).items():
        suites["not tried"].append(case := TestCase(printable(name), "not tried"))
        case.result = [Skipped(printable(reason))]
    if told := own_code_lines(found.runs, found.record.exceptions):
        suites["your code"] = [case := TestCase("exceptions and replays", "your code")]
        case.system_out = "\n".join(told)
    for name, cases in suites.items():
        suite = TestSuite(name)
        suite.add_testcases(cases)
        document.add_testsuite(suite)
    document.update_statistics()  # type: ignore[no-untyped-call]
    content = io.BytesIO()
    document.write(content, pretty=True)
    return content.getvalue()


def _case(group: str, finding: Finding) -> TestCase:
    case, summary = TestCase(printable(finding.id), group), printable(finding.summary)
    lines = [finding.summary, *finding.proof]
    lines += [f"Fix: {finding.fix}"] * bool(finding.fix)
    lines += [f"Replay: {finding.replay}"] * bool(finding.replay)
    case.system_out = text = "\n".join(map(printable, lines))
    if finding.accepted:
        case.result = [Skipped(f"accepted: {summary}")]
    elif finding.verdict == "fail" or finding.is_open:
        # An error, not a skip: CI shows a suite with skips as green.
        result = Error(summary, "inconclusive") if finding.is_open else Failure(summary, "violated")
        result.text = text
        case.result = [result]
    return case
