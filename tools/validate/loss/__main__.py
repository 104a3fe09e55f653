"""Compare the link model with Linux, over packets that nftables drops in private namespaces.

It needs `nft`, `ip`, `nsenter`, /dev/net/tun, and root or user namespaces. A relay adds the round
trip, so netem is not needed.

It exits 1 on a disagreement that is not a stated limit, and 2 if it cannot run here.
"""

import argparse
import sys
from pathlib import Path

from tools.validate.workers import CannotRun

from . import table
from .comparison import Findings, compare
from .rows import FULL, SHORT
from .sides import measure_both


def publish(findings: Findings, folder: Path) -> int:
    from .chart import chart  # Matplotlib is slow to load, and a refusal should come at once

    table.write(folder / "loss.csv", findings)
    (folder / "loss.png").write_bytes(chart(findings).png)
    for problem in findings.problems:
        print(problem, file=sys.stderr)
    print(f"Wrote {folder / 'loss.csv'}")
    return 1 if findings.problems else 0


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.validate.loss", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--short", action="store_true", help="fewer cases and trials, as in CI")
    given = parser.parse_args()
    plan = SHORT if given.short else FULL
    try:
        given.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"expected a folder for --out: {error}")
    print(f"Packet loss: trials for about {plan.seconds:.0f} s", file=sys.stderr)
    try:
        model, kernel = measure_both(plan)
    except CannotRun as reason:
        print(f"The packet loss check cannot run here. {reason}", file=sys.stderr)
        return 2
    return publish(compare(plan, model, kernel), given.out)


if __name__ == "__main__":
    sys.exit(main())
