"""The locustfile, which only Locust may import.

Importing `locust` patches a process, and Trio does not survive that. The devices live in a Trio
process that this starts. A master has none.
"""

import json
import os
import subprocess
import sys
from typing import Any

import gevent
from flask import request
from gevent.lock import Semaphore
from locust import User, events, runners, stats, task
from locust.env import Environment
from locust.exception import StopUser

from chaoslab.engines.live.locust import HOME_VARIABLE, SETTINGS_VARIABLE

runners.WORKER_REPORT_INTERVAL = 1.0
# The lab judges whether a worker is lost. Locust would hand its users to the others after 3 s.
runners.HEARTBEAT_LIVENESS = 3600

_finished = Semaphore(0)
_devices: "subprocess.Popen[bytes] | None" = None
if settings := os.environ.get(SETTINGS_VARIABLE):
    _devices = subprocess.Popen(
        [sys.executable, "-m", "chaoslab.engines.live.device_side"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"HOME": os.environ[HOME_VARIABLE]},
        pass_fds=[json.loads(settings)["engine_fd"]],
    )


class DeviceUser(User):
    """A Locust user that stands for one device, until that has finished."""

    @task
    def live(self) -> None:
        assert _devices is not None
        assert _devices.stdin is not None
        if not _devices.stdin.closed:
            _devices.stdin.write(b"%d\n" % self.environment.runner.target_user_count)
            _devices.stdin.close()
        _finished.acquire()
        raise StopUser


def _relay(environment: Environment, devices: "subprocess.Popen[bytes]") -> None:
    assert devices.stdout is not None
    environment.process_exit_code, released = 1, 0
    for line in devices.stdout:
        news = json.loads(line)
        for name, milliseconds, error in news["requests"]:
            events.request.fire(  # type: ignore[no-untyped-call]
                request_type="HTTP",
                name=name,
                response_time=milliseconds,
                response_length=0,
                exception=error,
            )
        for _ in range(news["finished"] - released):
            _finished.release()
        released = news["finished"]
        if news["last"]:
            environment.process_exit_code = 0
            if not isinstance(environment.runner, runners.WorkerRunner):
                return _quit_once_written(environment)
            events.report_to_master.add_listener(_mark_last)  # type: ignore[no-untyped-call]
    return _quit(environment)


def _mark_last(data: dict[str, Any], **_: Any) -> None:
    data["last"] = True


def _follow_workers(environment: Environment) -> None:
    done: set[str] = set()

    def on_report(client_id: str, data: dict[str, Any], **_: Any) -> None:
        assert environment.parsed_options is not None
        if data.get("last") and client_id not in done:
            done.add(client_id)
            if len(done) == environment.parsed_options.expect_workers:
                gevent.spawn(_quit_once_written, environment)

    environment.process_exit_code = 0  # failed requests are the point, and no error of Locust's
    events.worker_report.add_listener(on_report)  # type: ignore[no-untyped-call]


def _quit_once_written(environment: Environment) -> None:
    gevent.sleep(1.5 * stats.CSV_STATS_INTERVAL_SEC)  # for the last requests to reach the files
    _quit(environment)


def _quit(environment: Environment) -> None:
    assert environment.runner is not None
    environment.runner.quit()
    if environment.web_ui:
        environment.web_ui.stop()  # type: ignore[no-untyped-call]


def _only_watch() -> tuple[str, int] | None:
    """Refuses the page's buttons, which would change a run behind the back of its plan."""
    if request.method in ("GET", "HEAD") and not request.path.endswith(("/stop", "/reset")):
        return None
    return "This page only watches. Stop the run where it was started.", 403


def _on_init(environment: Environment, **_: Any) -> None:
    if environment.web_ui:
        assert environment.web_ui.app is not None
        environment.web_ui.app.before_request(_only_watch)
    if _devices:
        gevent.spawn(_relay, environment, _devices)
    else:
        _follow_workers(environment)


events.init.add_listener(_on_init)  # type: ignore[no-untyped-call]
