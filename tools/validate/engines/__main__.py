"""python -m tools.validate.engines --out DIR [--short]"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from chaoslab.engines.live.lag import TOLERATED_S
from chaoslab.errors import LabError, UsageError
from tools.results.tables import note_conditions
from tools.validate.engines import table
from tools.validate.engines.comparison import NOTICE_S, Comparison, compare
from tools.validate.engines.cuts import full_cuts, short_cuts
from tools.validate.engines.play import play


def check(out: Path, runs: Path, *, short: bool) -> list[Comparison]:
    scenarios = short_cuts() if short else full_cuts()
    # The short form is for busy machines, where the lab promises no better than this.
    notice_s = TOLERATED_S if short else NOTICE_S
    comparisons = [compare(pair, notice_s) for pair in play(scenarios, runs)]
    out.mkdir(parents=True, exist_ok=True)
    table.write(out / "engines.csv", comparisons)
    note_conditions(out / "engines.csv", table.conditions(comparisons))
    return comparisons


def report(comparisons: Sequence[Comparison]) -> int:
    """The exit status."""
    differing = [each for each in comparisons if each.disagreements]
    for each in differing:
        start = each.pair.sim.start
        print(f"{start.scenario}, {start.strategy}: {', '.join(each.disagreements)}")
    print(f"{len(comparisons) - len(differing)} of {len(comparisons)} runs agree.")
    return 1 if differing else 0


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare the sim and live engines.")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--short", action="store_true", help="half a minute in place of five")
    parser.add_argument("--runs", type=Path, metavar="DIR", help="keep the live runs here")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory(prefix="chaoslab-") as scratch:
            return report(check(options.out, options.runs or Path(scratch), short=options.short))
    except (UsageError, LabError) as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 3


if __name__ == "__main__":
    sys.exit(main())
