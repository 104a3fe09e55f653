"""A day's absence, against an app that polls all the while."""

import math

import pytest

from chaoslab.engines.sim.engine import simulate
from chaoslab.guests.idling import Idling
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import without_file
from chaoslab.systems.target.against import against_app
from chaoslab.target_file.load import load_target
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history.events import Logged
from shop_app import write_shop

DAY = 86400


def steps_of_a_day(waits, after_s=60, speaks_at=None):
    """When a guest is stepped that waits each of those times in turn, and whether that is told."""
    told = []
    idling, steps = Idling(after_s, 0, lambda: told.append(True)), [0.0]
    while (now := steps[-1]) < DAY:
        spoke = speaks_at is not None and now >= speaks_at
        speaks_at = None if spoke else speaks_at
        steps.append(
            idling.next_step(now, now + waits[len(steps) % len(waits)], math.inf, spoke=spoke)
        )
    return steps, told


@pytest.mark.parametrize("waits", [[0.001], [0.1], [0.5, 0.002, 0.002]])
def test_a_day_of_polling_takes_few_steps_and_that_is_told_once(waits):
    steps, told = steps_of_a_day(waits)
    assert len(steps) < 200_000
    assert told == [True]


def test_sparse_timers_are_never_late():
    assert steps_of_a_day([10]) == (list(range(0, DAY + 1, 10)), [])


def test_no_timer_is_late_while_a_job_could_run_or_after_a_message():
    steps, _ = steps_of_a_day([0.125], after_s=5000, speaks_at=40_000)
    assert steps[:40_000] == [n / 8 for n in range(40_000)]
    assert sum(41_000 < step <= 45_000 for step in steps) == 32_000


def test_a_database_call_is_not_held_up():
    steps, _ = steps_of_a_day([0.5, 0.002, 0.002])
    assert steps[-2] - steps[-4] == pytest.approx(0.004)


POLLER = """
import asyncio, threading, time

def poll():
    while True:
        time.sleep(0.1)

threading.Thread(target=poll, daemon=True).start()
"""
AWAY = """
duration = "24h"
patience_after_faults = true
compare = ["default"]
[devices]
count = 1
start = "0s"
[[faults]]
kind = "lost-response"
at = "0s"
for = "2s"
[[faults]]
kind = "kill"
at = "1s"
for = "23h"
"""


# It drops a clean-up that is a second late, as APScheduler does.
NIGHTLY = """
def clean_up(due=time.monotonic() + 40_000):
    print("missed" if time.monotonic() > due + 1 else "cleaned up")

async def on_a_loop():
    asyncio.get_running_loop().call_later(40_000.5, clean_up)
    while True:
        await asyncio.sleep(0.3)

threading.Timer(40_000, clean_up).start()
threading.Thread(target=asyncio.run, args=[on_a_loop()]).start()
"""


def test_an_app_that_polls_still_expires_its_keys_and_keeps_its_schedule(tmp_path):
    target = write_shop(tmp_path, "short-key")
    with (tmp_path / "shop.py").open("a") as source:
        source.write(POLLER + NIGHTLY)
    spec = RunSpec(without_file(AWAY, "away"), "default")
    run = assess(events := simulate(against_app(spec, load_target(str(target)))))
    assert [each.text for each in events if isinstance(each, Logged)].count("cleaned up") == 2
    assert [operation.jobs_created for operation in run.operations] == [2]
    assert any("were stretched" in each for each in run.limitations)
