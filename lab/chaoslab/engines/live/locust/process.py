"""Starts Locust's process."""

import os
import site
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from chaoslab.engines.live.channel import HostSettings
from chaoslab.engines.live.locust import HOME_VARIABLE, SETTINGS_VARIABLE
from chaoslab.runtime.processes import run_supervised
from chaoslab.runtime.sockets import Address


async def run_locust(
    options: Sequence[str], folder: Path, host: HostSettings | None = None, **env: str
) -> None:
    """Runs Locust until the devices have finished. With a `host`, they live beside it."""
    command = [sys.executable, "-m", "locust", "--only-summary", "--loglevel", "ERROR", *options]
    command += ["--locustfile", str(Path(__file__).with_name("locustfile.py"))]
    if host:
        env |= {SETTINGS_VARIABLE: msgspec.json.encode(host).decode()}
    # Locust takes options from files in its working folder and its home, so both are ours.
    env |= {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}
    env |= {HOME_VARIABLE: os.environ.get("HOME", "")}
    await run_supervised("Locust", command, folder, env, [host.engine_fd] if host else [])


def leading_options(users: int, web: Address | None) -> list[str]:
    """The options of the Locust that starts the users, and writes `locust_*.csv` in its folder."""
    options = ["--csv", "locust", "--users", str(users), "--spawn-rate", str(users)]
    if web is None:
        return [*options, "--headless"]
    return [*options, "--autostart", "--web-host", web.host, "--web-port", str(web.port)]
