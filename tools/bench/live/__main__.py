"""Prints each figure of the `live` engine beside its baseline and its target."""

import argparse
import os

from chaoslab.engines.live.lag import TOLERATED_S
from tools.bench.live import generator, streams

TARGET_RATIO = 1.0
TARGET_DEVICES = 2000
BASELINE_DEVICES = 100


def show_generator(seconds: float) -> None:
    rates = {
        "measured": ("Locust and the devices' process", generator.of_the_lab(seconds)),
        "baseline": ("FastHttpUser", generator.of_fast_http_user(seconds)),
    }
    ratio = rates["measured"][1].per_cpu_s / rates["baseline"][1].per_cpu_s
    print("live: requests per CPU second of the load generator, over FastHttpUser")
    for label, (name, rate) in rates.items():
        print(f"  {label}  {rate.per_cpu_s:,.0f} ({name}; {rate.requests:,} requests)")
    word = _word(ratio >= TARGET_RATIO)
    if not all(rate.kept_pace for _, rate in rates.values()):
        word = "UNKNOWN, since the machine was too busy to keep the pace"
    print(f"  target    at least {TARGET_RATIO}; it is {ratio:.2f}: {word}")


def show_streams(devices: int) -> None:
    found, baseline = streams.in_calm(devices), streams.in_calm(BASELINE_DEVICES)
    print("live: devices with open streams through Toxiproxy, in calm")
    for label, each in (("measured", found), ("baseline", baseline)):
        print(
            f"  {label}  {each.open_at_once:,} at once; {each.shown:,} of {each.devices:,} shown; "
            f"lag at most {each.lag_s:.3f} s ({each.lagging_part}); {each.verdict}"
        )
    met = found.open_at_once >= TARGET_DEVICES and found.verdict == "pass"
    print(f"  target    {TARGET_DEVICES:,}, all shown, lag under {TOLERATED_S} s: {_word(met)}")


def _word(met: bool) -> str:
    return "met" if met else "NOT MET"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.live", description=__doc__)
    parser.add_argument("--only", choices=["generator", "streams"])
    parser.add_argument("--seconds", type=float, default=10, help="of polling, for each side")
    parser.add_argument("--devices", type=int, default=TARGET_DEVICES, help="with streams")
    options = parser.parse_args()
    if options.seconds < 2:
        parser.error("--seconds must be at least 2")
    print(f"{os.cpu_count()} cores; load average {os.getloadavg()[0]:.1f} before this", flush=True)
    if options.only != "streams":
        show_generator(options.seconds)
    if options.only != "generator":
        show_streams(options.devices)


if __name__ == "__main__":
    main()
