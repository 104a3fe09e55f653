"""The baseline, run by Locust alone: each user submits one job, and then polls its status."""

import json
import os
import random
import time
from pathlib import Path
from typing import Any

import gevent
from locust import FastHttpUser, constant_pacing, events, task
from locust.env import Environment

INTERVAL_S, WARM_UP_S, SECONDS = json.loads(os.environ["WORKLOAD"])


class Poller(FastHttpUser):
    wait_time = constant_pacing(INTERVAL_S)

    def on_start(self) -> None:
        gevent.sleep(random.random())
        self._account = {"Authorization": f"Bearer device-{id(self)}"}
        job = self.client.post("/jobs", json={"duration": 3600}, headers=self._account).json()
        self._path = f"/jobs/{job['jobId']}"

    @task
    def poll(self) -> None:
        self.client.get(self._path, name="status", headers=self._account).json()


def _measure(environment: Environment) -> None:
    def read() -> tuple[int, float]:
        total = environment.stats.total
        return total.num_requests - total.num_failures, time.process_time()

    gevent.sleep(WARM_UP_S)
    before = read()
    gevent.sleep(SECONDS)
    rate = [after - earlier for after, earlier in zip(read(), before, strict=True)]
    Path("rate.json").write_text(json.dumps(rate))
    assert environment.runner is not None
    environment.runner.quit()


def _on_start(environment: Environment, **_: Any) -> None:
    gevent.spawn(_measure, environment)


events.test_start.add_listener(_on_start)  # type: ignore[no-untyped-call]
