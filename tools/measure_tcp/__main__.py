"""Measure Linux's TCP under packet loss, and write one calibration file for each setting.

    sudo python3 -m tools.measure_tcp OUT_FOLDER [SETTING ...]

It needs root, /dev/net/tun and `ip`, takes up to ten minutes, and sends nothing on the machine's
own network. A setting such as tls-rtt100-loss30 names the exchanges (short or tls), the round
trip in milliseconds and the loss in percent.
"""

import argparse
import asyncio
import gc
import json
import math
import os
import platform
import re
import resource
from collections import defaultdict
from multiprocessing import Pool
from pathlib import Path
from typing import NamedTuple

from .network import Network
from .relay import lag_at
from .trials import SCRIPTS, Trial

USUAL = (
    "short-rtt30-loss20",
    "short-rtt400-loss30",
    "short-rtt100-loss45",
    "tls-rtt50-loss20",
    "tls-rtt100-loss10",
    "tls-rtt100-loss30",
    "tls-rtt250-loss20",
)
MARKS_S = (0.15, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 30, 35, 60, 120)
PERCENTILES = (25, 50, 75, 90, 95, 99)
TRIALS_PER_S = 60
FIRST_PORT = 1024
MAX_TRIALS = 5000


class Setting(NamedTuple):
    name: str
    scripts: str
    rtt_ms: int
    loss: float


def setting(name: str) -> Setting:
    match = re.fullmatch(r"(short|tls)-rtt(\d{1,4})-loss(\d\d)", name)
    if not match:
        raise argparse.ArgumentTypeError(f"expected a name like {USUAL[0]}, found {name!r}")
    return Setting(name, match[1], int(match[2]), int(match[3]) / 100)


def summarize(seconds: list[float]) -> dict[str, object]:
    ranked = sorted(seconds)
    points = {f"p{p}": ranked[len(ranked) * p // 100] for p in PERCENTILES}
    return {
        "trials": len(ranked),
        "seconds": {p: round(s, 3) for p, s in points.items() if math.isfinite(s)},
        "share_done_within_s": {
            str(mark): round(sum(s <= mark for s in ranked) / len(ranked), 4) for mark in MARKS_S
        },
    }


async def measure(chosen: Setting, trials: int) -> dict[str, object]:
    network = Network(chosen.rtt_ms / 1000)
    running = []
    for port, script in enumerate(SCRIPTS[chosen.scripts] * trials, FIRST_PORT):
        running.append(asyncio.create_task(Trial(network, port, chosen.loss).run(script)))
        await asyncio.sleep(1 / TRIALS_PER_S)
    cases = defaultdict(list)
    for result in await asyncio.gather(*running):
        for case, seconds in result.items():
            cases[case].append(seconds)
    return {
        "kernel": f"Linux {platform.release().partition('-')[0]}",
        "rtt_ms": chosen.rtt_ms,
        "loss": chosen.loss,
        "relay_lag_p99_ms": round(lag_at(99, network.relay.lags) * 1000, 1),
        **{case: summarize(seconds) for case, seconds in sorted(cases.items())},
    }


def record(chosen: Setting, trials: int, folder: Path) -> None:
    gc.disable()  # its pauses would delay packets
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    figures = asyncio.run(measure(chosen, trials))
    lines = ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in figures.items())
    file = folder / f"{chosen.name.removeprefix('short-')}.json"
    file.write_text(f"{{\n{lines}\n}}\n")
    print(f"Wrote {file}")


def main() -> None:
    parser = argparse.ArgumentParser(
        "measure_tcp", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("settings", type=setting, nargs="*", default=[*map(setting, USUAL)])
    parser.add_argument("--trials", type=int, default=3000, help="of each exchange")
    given = parser.parse_args()
    if not 1 <= given.trials <= MAX_TRIALS:
        parser.error(f"expected from 1 to {MAX_TRIALS} trials, found {given.trials}")
    if os.geteuid() != 0:
        parser.error("making network namespaces needs root: run this with sudo")
    given.folder.mkdir(parents=True, exist_ok=True)
    # A process for each setting, since each moves into namespaces of its own.
    with Pool(len(given.settings), maxtasksperchild=1) as pool:
        pool.starmap(record, [(each, given.trials, given.folder) for each in given.settings], 1)


if __name__ == "__main__":
    main()
