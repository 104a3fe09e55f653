"""Single runs, timed inside a worker process like those of `chaoslab run`."""

import gc
import tempfile
import time
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from chaoslab.engines.sim.engine import simulate_into
from chaoslab.engines.sim.pool import Pool, worker_pool
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab_reports.checker.run import Run, assess
from chaoslab_reports.history.events import Event
from chaoslab_reports.history.stored import decode
from tools.bench.figure import Figure

from .baseline import BASELINE, at_baseline

ROUNDS = 5

HOUR = """
duration = "1h"
devices = { count = 100, start = "0s..10s", operations = 30, think = "1s" }
job = { duration = "2m" }
"""
KILLED = """
duration = "{minutes}m"
devices = {{ count = 100, start = "0s..10s" }}
job = {{ duration = "2m" }}
faults = [{{ kind = "kill", at = "30s", for = "{asleep}m" }}]
"""
# Each with its strategy. A short job pays most for opening its connection, and polling for heads.
BOTH_PROTOCOLS = {
    "streams": ("default", 'job = { duration = "2m" }'),
    "short jobs": ("default", 'job = { duration = "2s", progress_events = 0 }'),
    "long polls": ("long-poll", 'job = { duration = "2m" }'),
    "polling": ("naive-poll", 'job = { duration = "20s" }'),
    "10% loss": ("default", 'job = { duration = "30s" }\nnetwork.loss = "10%"'),
    "uploads": ("default", 'job = { duration = "2s", upload = "200kB" }'),
}
AGAINST_BASELINE = {
    "streams": BOTH_PROTOCOLS["streams"],
    "polling": BOTH_PROTOCOLS["polling"],
    "30% loss": ("default", 'job = { duration = "30s" }\nnetwork.loss = "30%"'),
    "long polls": BOTH_PROTOCOLS["long polls"],
    "WebSocket": ("websocket", 'job = { duration = "2m" }'),
    "two-way WebSocket": ("websocket", 'job = { duration = "1m" }\nmessages.every = "5s"'),
}
# The baseline has only HTTP/1.1. HTTP/2 may take 1.5 times the half that is asked of that.
ON_HTTP2_TOO = ("streams", "polling")
SHARE_OF_BASELINE = {"1.1": 0.5, "2": 0.75}


class Timed(NamedTuple):
    cpu_s: float
    events: list[Event]
    run: Run


def timed(pool: Pool, spec: RunSpec) -> Timed:
    cpu_s, stored = pool.submit(_time_run, spec).result()
    events = decode(stored)
    run = assess(events)
    require_all_shown(run)
    return Timed(cpu_s, events, run)


def require_all_shown(run: Run) -> None:
    """A run in which devices fail may do less work, and so look fast."""
    outcomes = {operation.outcome for operation in run.operations}
    if outcomes - {"undecided"} != {"shown"}:
        raise SystemExit(f"The benchmark's run went wrong: its outcomes are {sorted(outcomes)}.")


def hour() -> Iterator[Figure]:
    with worker_pool(1) as pool:
        cpu_s, _, run = timed(pool, RunSpec(parse(HOUR, "hour"), "default"))
    speed = run.simulated_s / cpu_s
    yield Figure(
        "An hour of 100 devices",
        "Each device follows thirty 2-minute jobs by SSE, with 10 progress events and the usual "
        "heartbeats. It times the run and the writing of its history, without the report.",
        f"{cpu_s:.1f} CPU s for {len(run.operations):,} jobs",
        f"{run.simulated_s:,.0f} s of real time",
        f"{speed:.0f} times real time",
        "at least 100",
        speed >= 100,
    )


def asleep() -> Iterator[Figure]:
    specs = [
        RunSpec(parse(KILLED.format(asleep=minutes, minutes=minutes + 2), "killed"), "default")
        for minutes in (360, 6)
    ]
    with worker_pool(1) as pool:
        rounds = [[timed(pool, spec).cpu_s for spec in specs] for _ in range(ROUNDS)]
    hours, minutes = map(median, zip(*rounds, strict=True))
    yield Figure(
        "Six hours with the apps closed, against six minutes",
        "100 apps are killed in the middle of a job, and come back for its result. It is the "
        f"median of {ROUNDS} rounds, without the report.",
        f"{hours:.2f} CPU s",
        f"{minutes:.2f} CPU s for six minutes",
        f"{hours - minutes:+.2f} s",
        "under 1 s more",
        hours - minutes < 1,
    )


def http2() -> Iterator[Figure]:
    found = []
    for name, (strategy, keys) in BOTH_PROTOCOLS.items():
        texts = [f'duration = "4m"\n{keys}\nnetwork.http = "{http}"' for http in ("2", "1.1")]
        specs = [RunSpec(parse(text, "protocols"), strategy) for text in texts]
        with worker_pool(1) as pool:
            rounds = [[timed(pool, spec).cpu_s for spec in specs] for _ in range(ROUNDS)]
        new, old = map(median, zip(*rounds, strict=True))
        ratio = median(two / one for two, one in rounds)
        print(f"  HTTP/2, {name}: {ratio:.2f} times", flush=True)
        found.append((new, old, ratio))
    on_new, on_old, ratios = (f"{min(of):.2f} to {max(of):.2f}" for of in zip(*found, strict=True))
    yield Figure(
        "Time on HTTP/2, over that on HTTP/1.1",
        f"100 devices run each of these workloads: {', '.join(BOTH_PROTOCOLS)}. Each has the "
        f"median ratio of {ROUNDS} rounds, without the report.",
        f"{on_new} CPU s",
        f"{on_old} CPU s on HTTP/1.1",
        ratios,
        "at most 1.5",
        all(ratio <= 1.5 for _, _, ratio in found),
    )


def before() -> Iterator[Figure]:
    cases = [(name, "1.1") for name in AGAINST_BASELINE] + [(name, "2") for name in ON_HTTP2_TOO]
    with at_baseline() as time_at_baseline, worker_pool(1) as pool:
        for name, http in cases:
            (strategy, keys), most = AGAINST_BASELINE[name], SHARE_OF_BASELINE[http]
            text = f'duration = "15m"\n{keys}'
            spec = RunSpec(parse(f'{text}\nnetwork.http = "{http}"', "bench"), strategy)
            rounds = [
                (timed(pool, spec).cpu_s, time_at_baseline(text, strategy))
                for _ in range(1 + ROUNDS)
            ][1:]  # the first warms both up
            now, then = map(median, zip(*rounds, strict=True))
            ratio = median(new / old for new, old in rounds)
            on, then_on = (" on HTTP/2", " on HTTP/1.1") if http == "2" else ("", "")
            yield Figure(
                f"Time with {name}{on}, over that{then_on} at commit {BASELINE}",
                f"100 devices each follow one job on HTTP/{http}. The two versions take turns, and "
                f"it is the median ratio of {ROUNDS} rounds, without the report.",
                f"{now:.2f} CPU s",
                f"{then:.2f} CPU s",
                f"{ratio:.2f}",
                f"at most {most}",
                ratio <= most,
            )


def _time_run(spec: RunSpec) -> tuple[float, bytes]:
    with tempfile.TemporaryFile() as file:
        began = time.process_time()
        simulate_into(file, spec)
        gc.collect()
        cpu_s = time.process_time() - began
        file.seek(0)
        return cpu_s, file.read()
