"""Prints each figure of the `live` engine beside its baseline and its target, and records it."""

import argparse
import os

from chaoslab.engines.live.lag import TOLERATED_S
from tools.bench.figure import Figure, machine, record
from tools.bench.live import generator, master, streams

TARGET_RATIO = 1.0
TARGET_DEVICES = 5000
BASELINE_DEVICES = 100
SECONDS = 10
MOST_MASTER_GROWTH = 1.2


def generator_figure(ours: generator.Rate, theirs: generator.Rate) -> Figure:
    ratio = ours.per_cpu_s / theirs.per_cpu_s
    return Figure(
        "Request rate on `live`, over that of Locust's `FastHttpUser`",
        f"On each side, {generator.USERS} users poll a job's status on the reference server every "
        f"{generator.INTERVAL_S} s, for {SECONDS} s after a warm-up. Each side's best of "
        f"{generator.ROUNDS} alternating rounds counts. The lab's CPU time is that of Locust and "
        "the devices' process, which also runs each app, models its TCP and records its history. "
        "Servers and Toxiproxy are not counted.",
        f"{ours.per_cpu_s:,.0f} requests per CPU s",
        f"{theirs.per_cpu_s:,.0f} requests per CPU s",
        f"{ratio:.2f}",
        f"at least {TARGET_RATIO}",
        ratio >= TARGET_RATIO,
    )


def streams_figure(tries: list[streams.Streams], baseline: streams.Streams) -> Figure:
    def told(each: streams.Streams) -> str:
        return (
            f"{each.shown:,} of {each.devices:,} shown, with {each.lag_s:.2g} s of lag in "
            f"{each.lagging_part}: {each.verdict}"
        )

    held = tries[-1].held
    return Figure(
        "Streams open at once on `live`",
        f"`calm` runs with SSE on one machine, through Toxiproxy, for {streams.DURATION_S} s. "
        f"Every result must be shown, with less than {TOLERATED_S} s of lag. Every device submits "
        "and subscribes within the first 10 s. Until a run passes, the next has "
        f"{streams.STEP:,} fewer devices.",
        "; ".join(map(told, tries)),
        told(baseline),
        f"{held:,}",
        f"{TARGET_DEVICES:,}",
        held >= TARGET_DEVICES,
    )


def master_figure() -> Figure:
    def told(load: master.Load) -> str:
        return (
            f"{load.cpu_share:.1%} of a core at {load.requests_per_s:,.0f} requests a second, "
            f"and {load.cpu_after_s:.1f} CPU s after the run"
        )

    light, heavy = master.under_polling(1), master.under_polling(0.1)
    counting = master.under_polling(0.1, capacity=100_000)
    ratio, load = heavy.cpu_share / light.cpu_share, heavy.requests_per_s / light.requests_per_s
    return Figure(
        "The master's CPU time under more requests to a target",
        f"{master.WORKERS} workers, as separate processes, carry {master.DEVICES} devices that "
        "poll `chaoslab serve` every second, and then ten times as often. The master and its "
        f"Locust are timed for {master.SECONDS} s of each run. Afterwards it takes in the "
        "histories and judges them.",
        f"{told(heavy)}; with `capacity`, {told(counting)}",
        told(light),
        f"{ratio:.1f} times, for {load:.0f} times the requests",
        f"at most {MOST_MASTER_GROWTH}",
        ratio <= MOST_MASTER_GROWTH and load > 4,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.live", description=__doc__)
    parser.add_argument("--only", choices=["generator", "streams", "master"])
    parser.add_argument("--seconds", type=float, default=SECONDS, help="of polling, for each side")
    parser.add_argument("--devices", type=int, default=TARGET_DEVICES, help="with streams")
    options = parser.parse_args()
    if options.seconds < 2:
        parser.error("--seconds must be at least 2")
    if options.devices < 1:
        parser.error("--devices must be at least 1")
    print(f"{machine()}; load average {os.getloadavg()[0]:.1f} before this", flush=True)
    figures = []
    if options.only in (None, "generator"):
        if rates := generator.best_of_each(options.seconds):
            figures.append(generator_figure(*rates))
            print(figures[-1], flush=True)
        else:
            print("The request rate is UNKNOWN, since the machine was too busy to keep the pace.")
    if options.only in (None, "streams"):
        tries = streams.down_from(options.devices)
        figures.append(streams_figure(tries, streams.in_calm(BASELINE_DEVICES)))
        print(figures[-1], flush=True)
    if options.only in (None, "master"):
        figures.append(master_figure())
        print(figures[-1])
    # Other sizes are for trying things out.
    if (options.seconds, options.devices) == (SECONDS, TARGET_DEVICES):
        record("live", figures)


if __name__ == "__main__":
    main()
