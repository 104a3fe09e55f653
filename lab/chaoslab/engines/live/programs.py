"""Starts Toxiproxy and Locust, notices if one dies, and leaves neither behind."""

import os
import signal
import site
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import trio

from chaoslab.engines.live.host_settings import BERTH_VARIABLE, HOME_VARIABLE, HostSettings
from chaoslab.engines.live.layout import TOKEN_VARIABLE, Address, free_port
from chaoslab.engines.live.toxiproxy_api import ToxiproxyApi
from chaoslab.errors import LabError, UsageError
from chaoslab.runtime.sockets import LOOPBACK

_STARTUP_S = 30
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

    async def report_when_up() -> None:
        api = ToxiproxyApi(Address(LOOPBACK, port))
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
        await run_tethered("toxiproxy-server", command, folder, {"LOG_LEVEL": "error"})
        raise LabError("toxiproxy-server stopped in the middle of the run.")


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
    await run_tethered("Locust", command, folder, env, [berth.engine_fd] if berth else [])


def leading_options(users: int, web: Address | None) -> list[str]:
    """For the Locust that starts the users. Its statistics are `locust_*.csv` in its folder."""
    options = ["--csv", "locust", "--users", str(users), "--spawn-rate", str(users)]
    if web is None:
        return [*options, "--headless"]
    return [*options, "--autostart", "--web-host", web.host, "--web-port", str(web.port)]


async def run_tethered(
    name: str, command: list[str], folder: Path, env: dict[str, str], fds: Sequence[int] = ()
) -> None:
    log = folder / f"{name}.log"
    # Locust takes options from LOCUST_ variables, which the user may have set for other work.
    inherited = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith("LOCUST_") and key != TOKEN_VARIABLE
    }
    with log.open("wb") as output, trio.CancelScope(shield=True):
        process = await trio.lowlevel.open_process(
            [sys.executable, "-m", "chaoslab.runtime.supervisor", *command],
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
        raise death_of(name, status, log)


def death_of(name: str, status: int, log: Path) -> LabError:
    said = "\n".join(log.read_text("utf-8", errors="replace").splitlines()[-40:])
    return LabError(f"{name} died in the middle of the run (status {status}).\n{said}".strip())
