"""How many devices hold a stream through Toxiproxy at once, in `calm`."""

import re
from dataclasses import dataclass
from itertools import accumulate

from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import load, parse, with_devices
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history.events import Attempted
from tools.bench.live.played import play

DURATION_S = 45  # `calm` has no job that ends after 40 s
STEP = 1000


@dataclass(frozen=True)
class Streams:
    devices: int
    open_at_once: int
    shown: int
    lag_s: float
    lagging_part: str
    verdict: str

    @property
    def held(self) -> int:
        return self.open_at_once if self.verdict == "pass" else 0


def down_from(devices: int) -> list[Streams]:
    """Ever smaller runs, up to the first that passes."""
    tries = []
    for count in range(devices, 0, -STEP):
        tries.append(in_calm(count))
        if tries[-1].held:
            break
    return tries


def in_calm(devices: int) -> Streams:
    text = re.sub(
        r"(?m)^duration = .*", f'duration = "{DURATION_S}s"', load("calm").source, count=1
    )
    played = play(RunSpec(with_devices(parse(text, "calm"), devices), "default", "live"))
    streams = [e for e in played.events if isinstance(e, Attempted) and e.route == "events"]
    edges = sorted(edge for e in streams if e.ok for edge in ((e.started_at, 1), (e.at, -1)))
    run, part = assess(played.events), max(played.lags, key=played.lags.__getitem__)
    most = max(accumulate(step for _, step in edges), default=0)
    shown = int(run.metrics["shown"] or 0)
    return Streams(devices, most, shown, played.lags[part], part, run.verdict)
