"""junit.xml: a suite for each scenario, and a case for each run."""

import io

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from chaoslab_reports.analysis.baseline.comparison import Comparison, Pair
from chaoslab_reports.analysis.cell import Cell
from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.analysis.overall import overall
from chaoslab_reports.checker.run import Run
from chaoslab_reports.render.escaping import printable
from chaoslab_reports.wording import interrupted


def junit_xml(grid: Grid, unfinished: int, comparison: Comparison | None = None) -> bytes:
    found = overall(grid.runs, comparison, unfinished)
    document = JUnitXml(printable(" ".join([f"chaoslab {found.line}", *found.notes])))
    for scenario, row in grid.unfolded.items():
        cases = [_case(scenario, run) for cell in row for run in cell.runs]
        document.add_testsuite(_suite(scenario, cases))
    if comparison:
        cases = [_compared(pair, comparison) for pair in comparison.pairs]
        document.add_testsuite(_suite("baseline", cases))
    if unfinished:
        case = TestCase("every planned run finished", "chaoslab")
        case.result = [Error(interrupted(unfinished), "interrupted")]
        document.add_testsuite(_suite("interrupted", [case]))
    document.update_statistics()  # type: ignore[no-untyped-call]
    content = io.BytesIO()
    document.write(content, pretty=True)
    return content.getvalue()


def _suite(name: str, cases: list[TestCase]) -> TestSuite:
    suite = TestSuite(printable(name))
    suite.add_testcases(cases)
    return suite


def _compared(pair: Pair, comparison: Comparison) -> TestCase:
    case = TestCase(printable(f"{pair.strategy}, against the baseline"), printable(pair.scenario))
    lines = [printable(line) for line in pair.lines]
    if pair.standing == "worse":
        failure = Failure(printable("; ".join(pair.regressions)), "regression")
        failure.text = "\n".join([*lines, f"Replay: {printable(pair.replay)}"])
        case.result = [failure]
    elif comparison.is_empty:
        case.result = [Error(f"{pair.standing}: {'; '.join(lines)}", "inconclusive")]
    elif pair.standing != "no worse":
        case.result = [Skipped(f"{pair.standing}: {'; '.join(lines)}")]
    case.system_out = "\n".join([pair.standing, *lines])
    return case


def _case(scenario: str, run: Run) -> TestCase:
    name = printable(f"{run.start.strategy}, seed {run.start.seed}")
    case = TestCase(name, printable(scenario), round(run.wall_s, 3))
    reasons = [printable(reason) for reason in run.reasons]
    if run.verdict == "none":
        case.result = [Skipped("nothing was expected")]
    elif run.verdict != "pass":
        # An error, not a skip: CI shows a suite with skips as green.
        result = (
            Failure("; ".join(reasons), "violated")
            if run.verdict == "fail"
            else Error(f"inconclusive: {'; '.join(reasons)}", "inconclusive")
        )
        result.text = "\n".join([*reasons, f"Replay: {printable(run.replay)}"])
        case.result = [result]
    cell = Cell(scenario, run.start.strategy, [run])
    said = [f"{cell.standing}: {', '.join(cell.findings())}", *(c.reason for c in run.checks)]
    case.system_out = "\n".join(map(printable, [*said, *run.limitations]))
    return case
