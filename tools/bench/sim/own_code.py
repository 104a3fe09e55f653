"""A user's own app and clients on the virtual clock."""

import gc
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil  # type: ignore[import-untyped]

from chaoslab.engines.sim.engine import simulate_into
from chaoslab.engines.sim.pool import worker_pool
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab.systems.target.against import against_app
from chaoslab.target_file.load import load_target
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history.stored import decode
from tools.bench.figure import Figure

from .baseline import BASELINE, ROOT, at_baseline
from .commands import CHAOSLAB, cost_of, times
from .runs import ROUNDS, require_all_shown

IN_MEMORY = Path(__file__).parent / "app" / "target.toml"
SHOP = ROOT / "examples" / "apps" / "shop" / "target.toml"
SCHEDULES = 200

STREAMS = """
duration = "{duration}"
devices = {{ count = 100, start = "0s..10s", operations = 3, think = "1s" }}
job = {job}
"""
# The reference server's jobs are made like each app's.
SCENARIOS = {
    IN_MEMORY: STREAMS.format(duration="7m", job='{ duration = "2m" }'),
    SHOP: STREAMS.format(duration="1m", job='{ duration = "10s", progress_events = 4 }'),
}
CLIENTS = {"Python": "httpx_client.py", "Node": "job-client.js"}
COPIES = """
duration = "3m"
compare = ["ours"]
strategies.ours.client = {client}
devices = {{ count = {count}, start = "0s..10s" }}
job = {{ duration = "2m" }}
"""


def app() -> Iterator[Figure]:
    found = {}
    with at_baseline() as time_at_baseline, worker_pool(1) as pool:
        for target, scenario in SCENARIOS.items():
            rounds = [
                (pool.submit(_time_app, target).result(), time_at_baseline(scenario, "default"))
                for _ in range(1 + ROUNDS)
            ][1:]  # the first warms both up
            ours, theirs = map(median, zip(*rounds, strict=True))
            found[target] = ours, theirs, median(old / new for new, old in rounds)
    (ours, theirs, speed), (shop, shop_baseline, shop_speed) = found.values()
    yield Figure(
        "Speed of a FastAPI app, over that of the reference server",
        "100 devices each follow three jobs by SSE. The app keeps its 2-minute jobs in memory; the "
        "one on SQLite is examples/apps/shop, with 10 s jobs. Each pays for the lab, its own "
        f"process and its boot. The baseline is the whole lab at commit {BASELINE}, with jobs of "
        f"the same length. They take turns, and the result is the median ratio of {ROUNDS} rounds.",
        f"{ours:.2f} CPU s; {shop:.2f} on SQLite",
        f"{theirs:.2f} CPU s; {shop_baseline:.2f} with the shop's jobs",
        f"{speed:.2f} ({shop_speed:.2f} on aiosqlite)",
        "at least 0.6",
        speed >= 0.6,
    )


def verify() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as out:
        walls = [times([*CHAOSLAB, "verify", str(SHOP), "--out", out])[1] for _ in range(3)]
    yield Figure(
        "`verify` of a FastAPI app",
        "It is the median wall time of 3 rounds of `chaoslab verify` on examples/apps/shop, with "
        "its restart, day away, hunt and report.",
        f"{min(walls):.1f} to {max(walls):.1f} s on the wall clock",
        "none",
        f"{median(walls):.0f} s of wall time",
        "at most 30 s",
        median(walls) <= 30,
    )


def hunt() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as out:
        command = [*CHAOSLAB, "hunt", "--target", str(SHOP), "--out", out, "--schedules"]
        wall_s, one_s = (times([*command, str(count)])[1] for count in (SCHEDULES, 1))
    yield Figure(
        "Schedules in a hunt of a FastAPI app",
        f"It is the wall time of all of `chaoslab hunt --target` on examples/apps/shop, with "
        f"{SCHEDULES} schedules, restarts among them.",
        f"{wall_s:.1f} s on the wall clock",
        f"{one_s:.1f} s for one schedule",
        f"{SCHEDULES / wall_s:.1f} a second of wall time",
        "at least 5",
        SCHEDULES / wall_s >= 5,
    )


def clients() -> Iterator[Figure]:
    for language, module in CLIENTS.items():
        client = json.dumps(str(ROOT / "examples" / "clients" / module))
        many, one = (cost_of(COPIES.format(client=client, count=count)) for count in (100, 1))
        yield Figure(
            f"Memory for 100 copies of a {language} client",
            f"Each copy of examples/clients/{module} follows one 2-minute job, so every stream is "
            "open at once. It is the peak resident size of the process that holds them all.",
            f"{many.guest_bytes / 1e6:.0f} MB; {many.peak_bytes / 1e6:.0f} MB summed over all of "
            "the command's processes, which play the run twice",
            f"{one.guest_bytes / 1e6:.0f} MB for one copy",
            f"{many.guest_bytes / 1e6:.0f} MB",
            "at most 500 MB",
            0 < many.guest_bytes <= 500e6,
        )


def _time_app(file: Path) -> float:
    spec = RunSpec(parse(SCENARIOS[file], "streams"), "default")
    spec = against_app(spec, load_target(str(file)))
    with tempfile.TemporaryFile() as history:
        began = _cpu_s()
        simulate_into(history, spec)
        gc.collect()
        cpu_s = _cpu_s() - began
        history.seek(0)
        require_all_shown(assess(decode(history.read())))
    return cpu_s


def _cpu_s() -> float:
    """Of this process and its fork servers, which count the guests that have ended."""
    servers = psutil.Process().children(recursive=True)
    return time.process_time() + float(sum(sum(each.cpu_times()[:4]) for each in servers))
