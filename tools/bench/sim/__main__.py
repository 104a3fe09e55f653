"""python -m tools.bench.sim [ROW...]: records the figures, and exits 1 if one misses its target.

All the rows take about 10 minutes, and 1.3 GB of memory.
"""

import argparse
import os
import sys

from tools.bench.figure import machine, record

from . import commands, headline, hunt, own_code, requests, runs

ROWS = {
    "requests": requests.figures,
    "before": runs.before,
    "headline": headline.figures,
    "hunt": hunt.figures,
    "hour": runs.hour,
    "http2": runs.http2,
    "scale": commands.scale,
    "asleep": runs.asleep,
    "small": commands.small_run,
    "help": commands.help_text,
    "app": own_code.app,
    "verify": own_code.verify,
    "app-hunt": own_code.hunt,
    "clients": own_code.clients,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.sim", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; all if none")
    names = parser.parse_args().rows or list(ROWS)
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}; the rows are {', '.join(ROWS)}")
    print(f"{machine()}; load average {os.getloadavg()[0]:.1f} before this")
    figures = []
    for name in names:
        for figure in ROWS[name]():
            print(f"\n{name}: {figure}", flush=True)
            figures.append(figure)
    record("sim", figures)
    return int(not all(figure.holds for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
