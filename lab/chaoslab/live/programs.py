"""Starts Toxiproxy and Locust, notices if one dies, and leaves neither behind."""

import os
import resource
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import trio

from chaoslab.errors import LabError, UsageError
from chaoslab.live import LOOPBACK
from chaoslab.live.toxiproxy_api import ToxiproxyApi

_STARTUP_S = 30
_FILES_PER_DEVICE = 8  # in the gateway's process: a listener, and three sockets per connection


def allow_open_files(devices: int) -> None:
    needed = 256 + _FILES_PER_DEVICE * devices
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 8 * needed if hard == resource.RLIM_INFINITY else hard
    if soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    if (allowed := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) < needed:
        raise UsageError(
            f"{devices} live devices need about {needed} open files, and the limit is {allowed}. "
            "Raise it (`ulimit -Hn`), or use fewer --devices."
        )


async def run_toxiproxy(
    program: Path, folder: Path, *, task_status: trio.TaskStatus[int] = trio.TASK_STATUS_IGNORED
) -> None:
    """Until cancelled. Reports the port of its API once that answers."""
    with socket.create_server((LOOPBACK, 0)) as placeholder:
        port = placeholder.getsockname()[1]

    async def report_when_up() -> None:
        api = ToxiproxyApi(port)
        with trio.move_on_after(_STARTUP_S):
            while True:
                with suppress(LabError):
                    await api.ping()
                    task_status.started(port)
                    return
                await trio.sleep(0.05)
        raise LabError(f"toxiproxy-server did not answer within {_STARTUP_S} s.")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(report_when_up)
        command = [str(program), "-host", LOOPBACK, "-port", str(port)]
        await _run("toxiproxy-server", command, folder, {"LOG_LEVEL": "error"})
        raise LabError("toxiproxy-server stopped in the middle of the run.")


async def run_locust(users: int, engine_fd: int, folder: Path) -> None:
    """Until the devices have finished. Its statistics are `locust_*.csv` in `folder`."""
    command = [sys.executable, "-m", "locust", "--headless", "--only-summary", "--csv", "locust"]
    command += ["--locustfile", str(Path(__file__).with_name("locustfile.py"))]
    command += ["--users", str(users), "--spawn-rate", str(users), "--loglevel", "ERROR"]
    await _run("Locust", command, folder, {"CHAOSLAB_ENGINE_FD": str(engine_fd)}, [engine_fd])


async def _run(
    name: str, command: list[str], folder: Path, env: dict[str, str], fds: Sequence[int] = ()
) -> None:
    log = folder / f"{name}.log"
    # Locust takes options from LOCUST_ variables, which the user may have set for other work.
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("LOCUST_")}
    with log.open("wb") as output, trio.CancelScope(shield=True):
        process = await trio.lowlevel.open_process(
            [sys.executable, "-m", "chaoslab.live.tether", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=inherited | env,
            pass_fds=fds,
            start_new_session=True,
        )
    try:
        status = await process.wait()
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        with trio.CancelScope(shield=True):
            await process.wait()
            assert process.stdin is not None
            await process.stdin.aclose()
    if status:
        said = "\n".join(log.read_text("utf-8", errors="replace").splitlines()[-40:])
        raise LabError(f"{name} died in the middle of the run (status {status}).\n{said}".strip())
