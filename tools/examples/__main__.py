"""Verifies the examples and audits the verdicts. With no names, it also writes the findings."""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from chaoslab.errors import LabError
from chaoslab.features.verify.folder import stored_verification
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports.analysis.verification import judge
from tools.results import tables
from tools.results.pages import updating

from .audit import Audited, audit_probes, audit_run, read_ledger
from .servers import EXAMPLES, Example, Finished, install, verify

OUT = Path(__file__).parents[2] / "runs/examples"
DATA = "data/real-servers.csv"
JOB_S, QUICK_JOB_S = 5, 2
_AT_ONCE = 3  # they mostly wait
_EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


def audit(example: Example, finished: Finished, *, reads_ledger: bool) -> list[Audited]:
    """Every verdict of one `verify`: the probes', the runs', and last the overall one."""
    record, folder = stored_verification(finished.results), RunFolder.open(finished.results)
    assert record is not None
    verified = judge(record, folder.assess(), folder.history_of)
    ledger = read_ledger(finished.ledger.read_text("utf-8"))
    audited = audit_probes(verified.probes, ledger, uploads=example.uploads)
    problems = [f"the password is in {file}" for file in finished.leaks]
    for scenario in verified.scenarios:
        for trial in scenario.trials:
            if (run := trial.run) is None:
                problems.append(f"{scenario.id} was not played on HTTP/{trial.http}")
                continue
            named = {run.start.operation_prefix + each.id: each for each in run.operations}
            name = run.start.scenario
            audited.append(audit_run(name, trial.verdict, named, ledger, reads_ledger=reads_ledger))
    if finished.exit_status != _EXIT_STATUS[verified.verdict]:
        problems.append(f"the exit status is {finished.exit_status}")
    if verified.verdict != "fail" and reads_ledger:
        harmed = [name for name, work in ledger.items() if work.ran_twice or work.cancelled]
        problems += [f"nothing failed, but {name} has {ledger[name]}" for name in harmed]
    return [*audited, Audited("overall", verified.verdict, disagreements=problems)]


def table_row(example: Example, reads_ledger: bool, each: Audited) -> tables.Row:
    return {
        "server": example.name,
        "package": example.package,
        "version": f"v{example.version}",
        "lab_reads_ledger": "yes" if reads_ledger else "no",
        "check": each.check,
        "verdict": each.verdict,
        "harms": " ".join(each.harms) or None,
        "operations": len(each.work),
        "ran_twice": sum(work.ran_twice for work in each.work),
        "cancelled": sum(work.cancelled for work in each.work),
        "never_ended": sum(work.never_ended for work in each.work),
        "disagreements": len(each.disagreements),
    }


def measure(example: Example, reads_ledger: bool, job_s: float) -> list[tables.Row]:
    scratch = OUT / (example.name + "-no-log" * (not reads_ledger))
    shutil.rmtree(scratch, ignore_errors=True)
    finished = verify(example, scratch, job_s=job_s, reads_ledger=reads_ledger)
    *audited, overall = everything = audit(example, finished, reads_ledger=reads_ledger)
    lines = [
        f"{scratch.name}: {overall.verdict}, "
        f"with {sum(bool(each.work) for each in audited)} verdicts checked against the ledger"
    ]
    for verdict in ("fail", "unknown", "inconclusive"):
        names = [each.check for each in audited if each.verdict == verdict]
        lines += [f"  {verdict}: {', '.join(names)}"] * bool(names)
    lines += [f"  WRONG {each.check}: {it}" for each in everything for it in each.disagreements]
    print("\n".join(lines), flush=True)
    return [table_row(example, reads_ledger, each) for each in everything]


def _measure_all(examples: Sequence[Example], *, quick: bool) -> list[tables.Row]:
    job_s, readings = (QUICK_JOB_S, [True]) if quick else (JOB_S, [True, False])
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(install, {each.folder: each for each in examples}.values()))
        tried = [pool.submit(measure, e, reads, job_s) for e in examples for reads in readings]
    return [row for each in tried for row in each.result()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.examples", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(EXAMPLES)}; by default, all")
    parser.add_argument(
        "--quick",
        action="store_true",
        help=f"with {QUICK_JOB_S} s jobs, and only with [executions]",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in EXAMPLES]:
        parser.error(f"there is no example {unknown[0]}. There are {', '.join(EXAMPLES)}")
    examples = [EXAMPLES[name] for name in dict.fromkeys(options.names or EXAMPLES)]
    if any(each.preset == "fastapi" for each in examples) and not shutil.which("redis-server"):
        sys.exit("The FastAPI examples need redis-server on PATH.")
    try:
        rows = _measure_all(examples, quick=options.quick)
    except (LabError, subprocess.SubprocessError) as error:
        sys.exit(str(error))
    if any(row["disagreements"] for row in rows):
        sys.exit(f"The lab and a ledger disagree. The reports and ledgers are in {OUT}.")
    if not (options.names or options.quick):
        with updating() as results:
            tables.write(results / DATA, rows)
            tables.note_conditions(results / DATA, {"job_s": JOB_S})


if __name__ == "__main__":
    main()
