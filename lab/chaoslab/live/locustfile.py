"""Run by Locust alone: importing `locust` patches a process, and Trio does not survive that.

A Locust user stands for one device in the Trio process that this starts.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from itertools import count
from typing import Any

import gevent
from gevent.event import Event
from locust import User, events, stats, task
from locust.env import Environment
from locust.exception import StopUser

_numbers = count()
_finished: dict[int, Event] = defaultdict(Event)
_engine_fd = int(os.environ["CHAOSLAB_ENGINE_FD"])
_devices = subprocess.Popen(
    [sys.executable, "-m", "chaoslab.live.devices", str(_engine_fd)],
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    bufsize=0,
    pass_fds=[_engine_fd],
)


class Device(User):
    @task
    def live(self) -> None:
        assert _devices.stdin is not None
        number = next(_numbers)
        _devices.stdin.write(b"%d\n" % number)
        _finished[number].wait()
        raise StopUser


def _relay(environment: Environment) -> None:
    assert _devices.stdout is not None
    assert environment.runner is not None
    for line in _devices.stdout:
        message = json.loads(line)
        if "finished" in message:
            for number in message["finished"]:
                _finished[number].set()
        else:
            events.request.fire(  # type: ignore[no-untyped-call]
                request_type="HTTP",
                name=message["name"],
                response_time=message["milliseconds"],
                response_length=0,
                exception=message["error"],
            )
    environment.process_exit_code = 1 if _devices.wait() else 0
    if not environment.process_exit_code:
        gevent.sleep(1.5 * stats.CSV_STATS_INTERVAL_SEC)  # for the last requests to reach the files
    environment.runner.quit()


def _on_init(environment: Environment, **_: Any) -> None:
    gevent.spawn(_relay, environment)


events.init.add_listener(_on_init)  # type: ignore[no-untyped-call]
