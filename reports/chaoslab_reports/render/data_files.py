"""The files that scripts and CI read: operations.csv, results.json and junit.xml."""

import csv
import io
import json
import math
from collections.abc import Sequence
from dataclasses import asdict

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite
from msgspec import to_builtins
from msgspec.structs import asdict as asdict_of

from chaoslab_reports.analysis.baseline import BaselineComparison, RunPair
from chaoslab_reports.analysis.overall_verdict import OverallVerdict
from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.analysis.stacks import protocols_of, ran_on, stack_keys, stack_names
from chaoslab_reports.analysis.strategy_result import StrategyResult, Tally
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.events import RunStarted
from chaoslab_reports.render.escaping import printable, spreadsheet_cell
from chaoslab_reports.render.sentences.baseline import pair_lines, regression_lines, remark_lines
from chaoslab_reports.render.sentences.findings import counts
from chaoslab_reports.render.sentences.own_code import own_code_lines
from chaoslab_reports.render.sentences.verdict import banner, interrupted
from chaoslab_reports.stats.confidence import interval

RESULTS_FORMAT = 1
_COLUMNS = (
    "scenario,strategy,seed,device,kind,operation,"
    "submitted_at,jobs_created,server_done_at,shown_at,outcome,http,stack"
)


def operations_csv(runs: Sequence[Run]) -> bytes:
    """A row for each operation."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS.split(","))
    for run in runs:
        scenario, strategy = map(spreadsheet_cell, (run.start.scenario, run.start.strategy))
        http = spreadsheet_cell(stack_keys(run.start)["http"])
        stacks = {kind: spreadsheet_cell(name) for kind, name in stack_names(run.start).items()}
        writer.writerows(
            (
                scenario,
                strategy,
                run.start.seed,
                operation.device,
                operation.kind,
                spreadsheet_cell(operation.id),
                _time(operation.submitted_at),
                operation.jobs_created,
                _time(operation.server_done_at),
                _time(operation.shown_at),
                operation.outcome,
                http,
                stacks.get(operation.kind, ""),
            )
            for operation in run.operations
        )
    return text.getvalue().encode()


def _time(moment: float | None) -> str:
    return "" if moment is None else f"{moment:.3f}"


def results_json(runs: Sequence[Run], found: OverallVerdict) -> bytes:
    """The overall verdict, and each run's verdict and metrics."""
    entries = [
        {
            "scenario": run.start.scenario,
            "strategy": run.start.strategy,
            "engine": run.start.engine,
            **stack_keys(run.start),
            "seed": run.start.seed,
            "devices": len(run.start.devices),
            "simulated_s": round(run.simulated_s, 3),
            "wall_s": round(run.wall_s, 3),
            "verdict": run.verdict,
            "reasons": run.reasons,
            "limitations": run.limitations,
            "metrics": {name: _stored(name, value) for name, value in run.metrics.items()},
            "faults": [asdict(effect) for effect in run.fault_effects],
            "over_exposed": _over_exposed(run),
            **_of_own_code(run),
        }
        for run in runs
    ]
    document: dict[str, object] = {
        "verdict": found.verdict,
        "exit_status": found.exit_status,
        "reason": banner(found).reason,
        "limitations": found.limitations,
        "format": RESULTS_FORMAT,
        "runs": entries,
    }
    if found.comparison:
        document["baseline"] = {
            "folder": found.comparison.folder,
            "pairs": [_pair_entry(pair) for pair in found.comparison.pairs],
        }
    return f"{json.dumps(document, indent=2)}\n".encode()


def _of_own_code(run: Run) -> dict[str, object]:
    """The keys that only a run of a user's own code can have."""
    found = {"exceptions": run.exceptions, "diverged": run.diverged and asdict_of(run.diverged)}
    return {key: to_builtins(value) for key, value in found.items() if value}


def _pair_entry(pair: RunPair) -> dict[str, object]:
    return {
        "scenario": pair.scenario,
        "strategy": pair.strategy,
        **stack_keys(pair.start),
        "standing": pair.standing,
        "regressions": regression_lines(pair),
        "remarks": remark_lines(pair),
        "replay": pair.replay,
    }


def _over_exposed(run: Run) -> dict[str, object] | None:
    tally = Tally(run.operations).exposed
    if tally is None or not tally.size:
        return None
    named = {"shown": tally.outcomes["shown"], "went_wrong": tally.harmed, **tally.harms}
    return {
        name: {
            "count": count,
            "rate": round(count / tally.size, 6),
            "low": round(interval(count, tally.size)[0], 6),
            # Undecided operations could still fall either way.
            "high": round(interval(min(count + tally.undecided, tally.size), tally.size)[1], 6),
        }
        for name, count in named.items()
    }


def _stored(metric: str, value: float | None) -> float | None:
    if value is None or math.isinf(value):
        return None
    unit = METRICS[metric].unit.kind
    return int(value) if unit == "count" else round(value, 6 if unit == "share" else 3)


def junit_xml(matrix: ResultMatrix, found: OverallVerdict) -> bytes:
    """A suite for each scenario, and a case for each run."""
    opening, comparison, unfinished = banner(found), found.comparison, found.unfinished
    document = JUnitXml(printable(" ".join([f"chaoslab {opening.line}", *opening.notes])))
    for scenario, row in matrix.unfolded.items():
        cases = [_case(scenario, run) for result in row for run in result.runs]
        _add_suite(document, scenario, cases, row[0].start)
    if comparison:
        _add_suite(document, "baseline", [_compared(pair, comparison) for pair in comparison.pairs])
    if unfinished:
        case = TestCase("every planned run finished", "chaoslab")
        case.result = [Error(interrupted(unfinished), "interrupted")]
        _add_suite(document, "interrupted", [case])
    document.update_statistics()  # type: ignore[no-untyped-call]
    content = io.BytesIO()
    document.write(content, pretty=True)
    return content.getvalue()


def _add_suite(
    document: JUnitXml,
    name: str,
    cases: list[TestCase],
    start: RunStarted | None = None,
) -> None:
    suite = TestSuite(printable(name))
    for key, value in stack_keys(start).items() if start else ():
        if value:
            suite.add_property(key, printable(str(value)))
    suite.add_testcases(cases)
    document.add_testsuite(suite)


def _case_name(start: RunStarted, which: str) -> str:
    """CI follows a test by its name, so HTTP/1.1 keeps the bare one and any other has its own."""
    protocol = f", {protocols_of([start])}" * (start.protocols != ("1.1",))
    return printable(f"{start.strategy}, {which}{protocol}")


def _compared(pair: RunPair, comparison: BaselineComparison) -> TestCase:
    case = TestCase(_case_name(pair.start, "against the baseline"), printable(pair.scenario))
    lines = [printable(line) for line in pair_lines(pair)]
    if pair.standing == "worse":
        failure = Failure(printable("; ".join(regression_lines(pair))), "regression")
        failure.text = "\n".join([*lines, f"Replay: {printable(pair.replay)}"])
        case.result = [failure]
    elif comparison.is_empty:
        case.result = [Error(f"{pair.standing}: {'; '.join(lines)}", "inconclusive")]
    elif pair.standing != "no worse":
        case.result = [Skipped(f"{pair.standing}: {'; '.join(lines)}")]
    case.system_out = "\n".join([pair.standing, *lines, printable(ran_on([pair.start]))])
    return case


def _case(scenario: str, run: Run) -> TestCase:
    name = _case_name(run.start, f"seed {run.start.seed}")
    case = TestCase(name, printable(scenario), round(run.wall_s, 3))
    reasons = [printable(reason) for reason in run.reasons]
    if run.verdict == "none":
        case.result = [Skipped("no expectation applied")]
    elif run.verdict != "pass":
        # An error, not a skip: CI shows a suite with skips as green.
        result = (
            Failure("; ".join(reasons), "violated")
            if run.verdict == "fail"
            else Error(f"inconclusive: {'; '.join(reasons)}", "inconclusive")
        )
        result.text = "\n".join([*reasons, f"Replay: {printable(run.replay)}"])
        case.result = [result]
    alone = StrategyResult(scenario, run.start.strategy, [run])
    said = [f"{alone.standing}: {', '.join(counts(alone))}", *(c.reason for c in run.checks)]
    said += [ran_on([run.start]), *run.limitations, *own_code_lines([run])]
    case.system_out = "\n".join(map(printable, said))
    return case
