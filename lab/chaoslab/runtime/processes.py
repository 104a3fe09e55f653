"""Starts other programs so that none outlives the lab, and notices if one dies."""

import os
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from chaoslab.errors import LabError

# The workers' secret. Not an option, since any user of the machine can read a command line.
TOKEN_VARIABLE = "CHAOSLAB_JOIN_TOKEN"
# Locust takes options from variables that the user may have set for other work.
_NOT_INHERITED = ("LOCUST_", TOKEN_VARIABLE)


async def run_server(
    name: str,
    command: list[str],
    folder: Path,
    env: dict[str, str],
    answers: Callable[[], Awaitable[bool]],
    on_ready: Callable[[], None],
    startup_s: int = 30,
) -> None:
    """Runs a server until cancelled, and calls `on_ready` once it answers."""

    async def wait_until_up() -> None:
        with trio.move_on_after(startup_s):
            while not await answers():  # noqa: ASYNC110 (another process)
                await trio.sleep(0.05)
            return on_ready()
        raise LabError(f"{name} did not answer within {startup_s} s.")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(wait_until_up)
        await run_supervised(name, command, folder, env)
        raise LabError(f"{name} stopped in the middle of the run.")


def supervised(command: Sequence[str]) -> list[str]:
    """The command under a supervisor, which needs a session of its own and a pipe as its input."""
    # Without -P, a module in the working folder could stand in for one that the supervisor needs.
    return [sys.executable, "-P", "-m", "chaoslab.runtime.supervisor", *command]


async def run_supervised(
    name: str,
    command: list[str],
    folder: Path,
    env: dict[str, str],
    fds: Sequence[int] = (),
    hidden: Sequence[str] = (),
) -> None:
    """Runs a supervised program, with its log in `folder`. Raises LabError if it fails.

    It inherits no variable whose name starts with one of `hidden`.
    """
    log = log_of(name, folder)
    inherited = {
        k: v for k, v in os.environ.items() if not k.startswith((*_NOT_INHERITED, *hidden))
    }
    with log.open("wb") as output, trio.CancelScope(shield=True):
        process = await trio.lowlevel.open_process(
            supervised(command),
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


def log_of(name: str, folder: Path) -> Path:
    return folder / f"{name}.log"


def death_of(name: str, status: int, log: Path) -> LabError:
    said = "\n".join(log.read_text("utf-8", errors="replace").splitlines()[-40:])
    return LabError(f"{name} died in the middle of the run (status {status}).\n{said}".strip())
