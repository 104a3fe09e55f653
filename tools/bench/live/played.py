"""One live run with this process as its engine, and the CPU time of its parts."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, field

import psutil  # type: ignore[import-untyped, unused-ignore]

from chaoslab.engines.live import engine
from chaoslab.engines.live.cluster.layout import allow_open_files
from chaoslab.engines.live.toxiproxy import program as toxiproxy_program
from chaoslab.plan.spec import RunSpec
from chaoslab_reports.history.events import Event
from chaoslab_reports.history.stored import decode


@dataclass
class Played:
    events: list[Event] = field(default_factory=list)
    lags: dict[str, float] = field(default_factory=dict)
    # Twice a second: the run's time, and the CPU seconds of Locust and the devices' process.
    generator_cpu: list[tuple[float, float]] = field(default_factory=list)


def play(spec: RunSpec) -> Played:
    played, generator = Played(), list[psutil.Process]()

    def keep(index: int, history: bytes, wall_s: float) -> None:
        played.events = decode(history)

    def keep_file(name: str, content: bytes) -> None:
        if name == "lag.csv":
            rows = csv.DictReader(io.StringIO(content.decode()))
            played.lags = {row["part"]: float(row["worst_lag_s"]) for row in rows}

    def sample(share: float) -> None:
        generator[:] = generator or _generator()
        if share < 1:
            cpu = sum(sum(process.cpu_times()[:2]) for process in generator)
            played.generator_cpu.append((share * spec.scenario.duration, cpu))

    allow_open_files(spec.scenario.devices.count)
    engine.run_all([spec], toxiproxy_program.require(), keep, keep_file, sample)
    return played


def _generator() -> Iterator[psutil.Process]:
    for process in psutil.Process().children(recursive=True):
        if process.cmdline()[1:3] in (
            ["-m", "locust"],
            ["-m", "chaoslab.engines.live.device_side"],
        ):
            yield process
