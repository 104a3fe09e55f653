"""The master's CPU time while two workers, as processes of their own, load a target."""

import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil  # type: ignore[import-untyped, unused-ignore]

from chaoslab.runtime.processes import TOKEN_VARIABLE
from chaoslab.runtime.sockets import free_port
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports.history.events import RequestSeen

WORKERS, DEVICES, SECONDS = 2, 100, 20
_WARM_UP_S = 3
_TARGET = """
base_url = "{url}"
[submit]
path = "/jobs"
body = {{ duration = 4 }}
job_id = "jobId"
[status]
path = "/jobs/{{job_id}}"
state = "status"
succeeded = ["completed"]
failed = ["failed"]
"""


@dataclass(frozen=True)
class Load:
    requests_per_s: float
    cpu_share: float  # of one core: the master and its Locust, while the run plays
    cpu_after_s: float  # to take in the histories, judge them and draw the report


def under_polling(interval_s: float, capacity: int | None = None) -> Load:
    scenario = f"""
        duration = "{2 * _WARM_UP_S + SECONDS}s"
        compare = ["polling"]
        devices = {{ count = {DEVICES}, start = "0s..2s", operations = 100, think = "1s" }}
        network.rtt = "10ms"
        proxy.capacity = {capacity or "false"}
        strategies.polling = {{ base = "naive-poll", poll_interval = "{interval_s}s" }}
    """
    with tempfile.TemporaryDirectory(prefix="chaoslab-") as scratch, ExitStack() as running:
        folder, port = Path(scratch), str(free_port())
        env = os.environ | {TOKEN_VARIABLE: secrets.token_hex(16)}
        server = running.enter_context(_started(folder, env, "serve", "--port", "0"))
        (url,) = re.findall(r"(http://[\d.:]+)/jobs", _line_with("/jobs", server))
        (folder / "api.toml").write_text(_TARGET.format(url=url))
        (folder / "polling.toml").write_text(scenario)
        run = ["run", "polling.toml", "--target", "api.toml", "--out", "out", "--listen", port]
        master = running.enter_context(_started(folder, env, *run, "--workers", str(WORKERS)))
        for _ in range(WORKERS):
            running.enter_context(_started(folder, env, "worker", port))
        _line_with("Each worker carries", master)
        _line_with(" on live: ", master)  # a tenth of the way
        family = [psutil.Process(master.pid), *psutil.Process(master.pid).children(recursive=True)]
        before = _cpu_s(family)
        time.sleep(SECONDS)
        share, own = (_cpu_s(family) - before) / SECONDS, _cpu_s(family[:1])
        _line_with("Report: ", master)
        after = _cpu_s(family[:1]) - own
        master.wait()
        stored = RunFolder.open(folder / "out")
        events = stored.history_of(stored.assess()[0])
        seen = [event.at for event in events if isinstance(event, RequestSeen)]
        return Load(sum(0 <= at - _WARM_UP_S < SECONDS for at in seen) / SECONDS, share, after)


@contextmanager
def _started(folder: Path, env: dict[str, str], *words: str) -> Iterator["subprocess.Popen[str]"]:
    command = [sys.executable, "-u", "-m", "chaoslab", *words]
    with subprocess.Popen(
        command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def _line_with(text: str, process: "subprocess.Popen[str]") -> str:
    assert process.stdout is not None
    said = ""
    for line in process.stdout:
        if text in line:
            return line
        said += line
    raise RuntimeError(f"chaoslab ended without saying {text!r}:\n{said}")


def _cpu_s(processes: list[psutil.Process]) -> float:
    return float(sum(sum(process.cpu_times()[:2]) for process in processes))
