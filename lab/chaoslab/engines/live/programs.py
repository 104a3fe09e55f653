"""Starts Toxiproxy and Locust, notices if one dies, and leaves neither behind."""

import os
import site
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import trio

from chaoslab.engines.live.host_settings import BERTH_VARIABLE, HOME_VARIABLE, HostSettings
from chaoslab.engines.live.toxiproxy_api import ToxiproxyApi
from chaoslab.errors import LabError, UsageError
from chaoslab.runtime.processes import run_server, run_supervised
from chaoslab.runtime.sockets import LOOPBACK, Address, free_port

_FILES_PER_DEVICE = 8  # in the gateway's process: a listener, and three sockets per connection


def allow_open_files(devices: int) -> None:
    """Raises the limit, for this process and those that it starts, or says that it cannot."""
    import resource  # Unix alone has it, and `sim` must import this file anywhere

    needed = 256 + _FILES_PER_DEVICE * devices
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return
    # macOS calls its hard limit infinite, and then refuses more than it likes.
    for wanted in (needed, 8 * needed) if hard == resource.RLIM_INFINITY else (hard,):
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
    port = free_port()

    async def answers() -> bool:
        with suppress(LabError):
            await ToxiproxyApi(Address(LOOPBACK, port)).ping()
            return True
        return False

    command, env = [str(program), "-host", LOOPBACK, "-port", str(port)], {"LOG_LEVEL": "error"}
    ready = partial(task_status.started, port)
    await run_server("toxiproxy-server", command, folder, env, answers, ready)


async def run_locust(
    options: Sequence[str], folder: Path, berth: HostSettings | None = None, **env: str
) -> None:
    """Until the devices have finished. With a `berth`, they live in a process beside it."""
    command = [sys.executable, "-m", "locust", "--only-summary", "--loglevel", "ERROR", *options]
    command += ["--locustfile", str(Path(__file__).with_name("locustfile.py"))]
    if berth:
        env |= {BERTH_VARIABLE: msgspec.json.encode(berth).decode()}
    # Locust takes options from files in its working folder and its home, so both are ours.
    env |= {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}
    env |= {HOME_VARIABLE: os.environ.get("HOME", "")}
    await run_supervised("Locust", command, folder, env, [berth.engine_fd] if berth else [])


def leading_options(users: int, web: Address | None) -> list[str]:
    """For the Locust that starts the users. Its statistics are `locust_*.csv` in its folder."""
    options = ["--csv", "locust", "--users", str(users), "--spawn-rate", str(users)]
    if web is None:
        return [*options, "--headless"]
    return [*options, "--autostart", "--web-host", web.host, "--web-port", str(web.port)]
