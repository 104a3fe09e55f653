"""Verifies the examples and audits the verdicts. With no names, it also writes the findings."""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from pathlib import Path

from chaoslab.errors import LabError
from chaoslab.features.verify.folder import stored_verification
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports.analysis.verification import judge
from tools.results import tables
from tools.results.pages import RESULTS, updating

from .audit import Audited, audit_probes, audit_run
from .ledgers import ledger_of_probes, ledger_on_disk, printed_ledger
from .servers import EXAMPLES, Example, Finished, Refused, install, verify

OUT = Path(__file__).parents[2] / "runs/examples"
DATA = {"live": "data/real-servers.csv", "sim": "data/real-servers-sim.csv"}
JOB_S, QUICK_JOB_S = 5, 2
_AT_ONCE = 3  # they mostly wait
_EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


def audit(
    example: Example, finished: Finished, *, engine: str, reads_ledger: bool
) -> list[Audited]:
    """Every verdict of one `verify`: the probes', the runs', and last the overall one."""
    record, folder = stored_verification(finished.results), RunFolder.open(finished.results)
    verified = judge(record, folder.assess(), folder.history_of)
    on_sim = engine == "sim"
    ledger = ledger_of_probes(finished, verified.probes) if on_sim else ledger_on_disk(finished)
    audited = audit_probes(verified.probes, ledger, uploads=example.uploads)
    problems = [f"the password is in {file}" for file in finished.leaks]
    for scenario in verified.scenarios:
        for trial in scenario.trials:
            if (run := trial.run) is None:
                problems.append(f"{scenario.id} was not played on HTTP/{trial.http}")
                continue
            named = {run.start.operation_prefix + each.id: each for each in run.operations}
            name = run.start.scenario
            own = printed_ledger(folder.history_of(run)) if on_sim else ledger
            audited.append(audit_run(name, trial.verdict, named, own, reads_ledger=reads_ledger))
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


def measure(example: Example, engine: str, reads_ledger: bool, job_s: float) -> list[tables.Row]:
    scratch = OUT / (example.name + "-sim" * (engine == "sim") + "-no-log" * (not reads_ledger))
    shutil.rmtree(scratch, ignore_errors=True)
    must_be_refused = engine == "sim" and example.refused_for
    try:
        finished = verify(example, scratch, engine=engine, job_s=job_s, reads_ledger=reads_ledger)
    except Refused as refusal:
        if not (must_be_refused and re.search(rf"(?s){must_be_refused}.*live", str(refusal))):
            raise
        print(f"{scratch.name}: refused, for {must_be_refused}", flush=True)
        return [table_row(example, reads_ledger, Audited("overall", "refused"))]
    if must_be_refused:
        raise LabError(f"{scratch.name} reaches {must_be_refused}, and was not refused.")
    everything = audit(example, finished, engine=engine, reads_ledger=reads_ledger)
    *audited, overall = everything
    lines = [
        f"{scratch.name}: {overall.verdict}, "
        f"with {sum(bool(each.work) for each in audited)} verdicts checked against the ledger"
    ]
    for verdict in ("fail", "unknown", "inconclusive"):
        names = [each.check for each in audited if each.verdict == verdict]
        lines += [f"  {verdict}: {', '.join(names)}"] * bool(names)
    lines += [f"  WRONG {each.check}: {it}" for each in everything for it in each.disagreements]
    rows = [table_row(example, reads_ledger, each) for each in everything]
    if engine == "sim":
        lines += unlike_live(rows, tables.read(RESULTS / DATA["live"]))
    print("\n".join(lines), flush=True)
    return rows


def unlike_live(rows: Sequence[tables.Row], live: Sequence[tables.Row]) -> Iterator[str]:
    """A line for each verdict that is not the one recorded on sockets."""
    name = itemgetter("server", "lab_reads_ledger", "check")
    recorded = {name(row): row["verdict"] for row in live}
    for row in rows:
        if (there := recorded.get(name(row), row["verdict"])) != row["verdict"]:
            yield f"  UNLIKE LIVE {row['check']}: {row['verdict']} here, and {there} there"


def _measure_all(examples: Sequence[Example], engine: str, *, quick: bool) -> list[tables.Row]:
    job_s, readings = (QUICK_JOB_S, [True]) if quick else (JOB_S, [True, False])
    cases = [(each, engine, reads, job_s) for each in examples for reads in readings]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(install, {each.folder: each for each in examples}.values()))
        # On the virtual clock, one `verify` already uses every core.
        measured = (map if engine == "sim" else pool.map)(lambda case: measure(*case), cases)
        return [row for rows in measured for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.examples", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(EXAMPLES)}; by default, all")
    parser.add_argument(
        "--quick",
        action="store_true",
        help=f"with {QUICK_JOB_S} s jobs, and only with [executions]",
    )
    parser.add_argument("--engine", choices=DATA, help="by default, both")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in EXAMPLES]:
        parser.error(f"there is no example {unknown[0]}. There are {', '.join(EXAMPLES)}")
    examples = [EXAMPLES[name] for name in dict.fromkeys(options.names or EXAMPLES)]
    engines = [options.engine] if options.engine else list(DATA)
    needs_redis = "live" in engines and any(each.preset == "fastapi" for each in examples)
    if needs_redis and not shutil.which("redis-server"):
        sys.exit("The FastAPI examples need redis-server on PATH.")
    try:
        rows = {engine: _measure_all(examples, engine, quick=options.quick) for engine in engines}
    except (LabError, subprocess.SubprocessError) as error:
        sys.exit(str(error))
    if any(row["disagreements"] for engine in engines for row in rows[engine]):
        sys.exit(f"The lab and a ledger disagree. The reports and ledgers are in {OUT}.")
    if not (options.names or options.quick):
        with updating() as results:
            for engine in engines:
                tables.write(results / DATA[engine], rows[engine])
                tables.note_conditions(results / DATA[engine], {"job_s": JOB_S})


if __name__ == "__main__":
    main()
