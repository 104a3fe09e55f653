"""Requests per CPU second: the lab's devices, and Locust's `FastHttpUser` on the same workload."""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab_reports.history.events import Attempted
from tools.bench.live.played import play

USERS = 100
INTERVAL_S = 0.25
WARM_UP_S = 3
ROUNDS = 3


@dataclass(frozen=True)
class Rate:
    requests: int
    cpu_s: float
    wall_s: float

    @property
    def kept_pace(self) -> bool:
        """A starved process does more in each wake-up, which flatters it."""
        return self.requests >= 0.95 * self.wall_s * USERS / INTERVAL_S

    @property
    def per_cpu_s(self) -> float:
        return self.requests / self.cpu_s


def best_of_each(seconds: float) -> tuple[Rate, Rate] | None:
    """The lab's best rate and Locust's, in the rounds where both kept the pace, if any."""
    rounds = [(of_the_lab(seconds), of_fast_http_user(seconds)) for _ in range(ROUNDS)]
    if not (paced := [both for both in rounds if all(rate.kept_pace for rate in both)]):
        return None
    ours, theirs = (max(side, key=lambda rate: rate.per_cpu_s) for side in zip(*paced, strict=True))
    return ours, theirs


def of_the_lab(seconds: float) -> Rate:
    text = f"""
        duration = "{WARM_UP_S + seconds}s"
        devices = {{ count = {USERS}, kind = "mobile", start = "0s..1s" }}
        job.duration = "1h"
        strategies.polling = {{ base = "poll", poll_interval = "{INTERVAL_S}s" }}
    """
    played = play(RunSpec(parse(text, "polling"), "polling", "live"))
    (began, before), *_, (ended, after) = (s for s in played.generator_cpu if s[0] >= WARM_UP_S)
    answered = (event for event in played.events if isinstance(event, Attempted) and event.ok)
    return Rate(sum(began <= event.at < ended for event in answered), after - before, ended - began)


def of_fast_http_user(seconds: float) -> Rate:
    with tempfile.TemporaryDirectory(prefix="chaoslab-") as folder:
        serve = [sys.executable, "-m", "chaoslab", "serve", "--port", "0"]
        with subprocess.Popen(serve, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                (url,) = re.findall(r"(http://[\d.:]+)/jobs", server.stdout.readline())
                return _swarm(url, seconds, Path(folder))
            finally:
                server.kill()


def _swarm(url: str, seconds: float, folder: Path) -> Rate:
    command = [sys.executable, "-m", "locust", "--headless", "--only-summary", "--host", url]
    command += ["--locustfile", str(Path(__file__).with_name("fast_http_user.py"))]
    command += ["--users", str(USERS), "--spawn-rate", str(USERS)]
    env = {key: value for key, value in os.environ.items() if not key.startswith("LOCUST_")}
    env["WORKLOAD"] = json.dumps([INTERVAL_S, WARM_UP_S, seconds])
    subprocess.run(command, cwd=folder, env=env, capture_output=True, timeout=seconds + 120)
    requests, cpu_s = json.loads((folder / "rate.json").read_text())
    return Rate(requests, cpu_s, seconds)
