"""python -m tools.validate.clients --out DIR [--short]"""

import argparse
import sys
from pathlib import Path

from tools.validate.clients.cases import CASES
from tools.validate.clients.comparison import LAG_THAT_MATTERS_S, compare
from tools.validate.clients.fragment import fragment, table_row
from tools.validate.clients.runtimes import missing


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Compare simulated devices with real clients.")
    parser.add_argument("--out", type=Path, required=True, help="the folder for clients.md")
    parser.add_argument("--short", action="store_true", help="only a few of the cases")
    options = parser.parse_args(arguments)
    if what := missing():
        print(f"This check needs {what}.", file=sys.stderr)
        return 2
    options.out.mkdir(parents=True, exist_ok=True)
    comparison = compare([case for case in CASES if case.short or not options.short])
    path = options.out / "clients.md"
    path.write_text(fragment(comparison), encoding="utf-8")
    for row in comparison.different:
        print(table_row(row))
    if comparison.different and comparison.lag_s >= LAG_THAT_MATTERS_S:
        print(f"Timers ran up to {comparison.lag_s:.1f} s late. Try again on a quieter machine.")
    print(f"{len(comparison.different)} of {len(comparison.rows)} cases disagree. See {path}.")
    return 1 if comparison.different else 0


if __name__ == "__main__":
    sys.exit(main())
