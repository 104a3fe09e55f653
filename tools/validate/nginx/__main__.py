"""python -m tools.validate.nginx --out DIR [--short]"""

import argparse
import sys
import tempfile
from pathlib import Path

import trio

from chaoslab.engines.live.lag import TOLERATED_S
from chaoslab.errors import LabError, UsageError
from chaoslab.systems.reference import nginx
from tools.validate.engines import table as runs_table
from tools.validate.engines.__main__ import report
from tools.validate.engines.comparison import NOTICE_S, Comparison, compare
from tools.validate.engines.play import play
from tools.validate.nginx.cases import CASES
from tools.validate.nginx.runs import scenarios
from tools.validate.nginx.table import story, write
from tools.validate.nginx.wire import Trial, try_all


def check(out: Path, runs: Path, *, short: bool) -> tuple[list[Trial], list[Comparison]]:
    version = nginx.version_of(nginx.require())
    trials = trio.run(try_all, CASES)
    pairs = play(scenarios(short=short), runs, nginx=True)
    notice_s = TOLERATED_S if short else NOTICE_S
    comparisons = [compare(pair, notice_s) for pair in pairs]
    out.mkdir(parents=True, exist_ok=True)
    write(out / "nginx.csv", version, trials)
    runs_table.write(out / "nginx-runs.csv", comparisons)
    return trials, comparisons


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare the gateway with real nginx.")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--short", action="store_true", help="every case, but fewer whole runs")
    parser.add_argument("--runs", type=Path, metavar="DIR", help="keep the live runs here")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory(prefix="chaoslab-") as scratch:
            trials, runs = check(options.out, options.runs or Path(scratch), short=options.short)
    except (UsageError, LabError) as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 3
    failed = [trial for trial in trials if trial.fails]
    for trial in failed:
        print(f"{trial.case.name}: nginx {story(trial.nginx)}; gateway {story(trial.gateway)}")
    agreeing = sum(trial.agrees for trial in trials)
    print(f"{agreeing} of {len(trials)} cases agree. Not as stated: {len(failed)}.")
    return max(report(runs), 1 if failed else 0)


if __name__ == "__main__":
    sys.exit(main())
