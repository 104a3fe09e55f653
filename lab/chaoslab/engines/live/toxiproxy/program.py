"""The program `toxiproxy-server`: found, installed in the lab's cache, and run."""

import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs
import trio

from chaoslab.engines.live.toxiproxy.api import ToxiproxyApi
from chaoslab.errors import LabError, UsageError
from chaoslab.runtime.processes import log_of, run_server
from chaoslab.runtime.sockets import LOOPBACK, Address, free_port

VERSION = "2.11.0"
MODULE = "github.com/Shopify/toxiproxy/v2"
RELEASE_URL = f"https://github.com/Shopify/toxiproxy/releases/download/v{VERSION}"
INSTALL_HINT = "Run `chaoslab doctor --install`, or set TOXIPROXY_SERVER to the program."

_NAME = "toxiproxy-server"
_NO_FILES = b"too many open files"
_READ_LOG_EVERY_S = 0.1
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def cached_path() -> Path:
    return platformdirs.user_cache_path("chaoslab") / f"toxiproxy-server-{VERSION}"


def find() -> Path | None:
    """The program, from TOXIPROXY_SERVER, PATH or the cache, in that order."""
    if named := os.environ.get("TOXIPROXY_SERVER"):
        found = shutil.which(Path(named).expanduser())
        if found is None:
            raise UsageError(
                f"TOXIPROXY_SERVER is {named!r}, which is not a program. Correct it, or unset it "
                "and run `chaoslab doctor --install`."
            )
    else:
        found = shutil.which(_NAME) or shutil.which(cached_path())
    return Path(found).absolute() if found else None


def require() -> Path:
    program = find()
    if program is None:
        raise UsageError(f"The live engine needs toxiproxy-server. {INSTALL_HINT}")
    version_of(program)
    return program


def version_of(program: Path) -> str:
    try:
        said = subprocess.run([program, "-version"], capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"{program} does not run: {error}") from error
    if not said.startswith(b"toxiproxy-server version "):
        raise UsageError(f"{program} is not toxiproxy-server 2.x. {INSTALL_HINT}")
    return said.split()[-1].decode()


def install(say: Callable[[str], None]) -> Path:
    target = cached_path()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        program = None
        if go := shutil.which("go"):
            say(f"Building Toxiproxy {VERSION} with Go...")
            try:
                program = _build(go, Path(scratch))
            except subprocess.CalledProcessError as error:
                say(f"Go could not build it:\n{error.stderr.strip()}")
        if program is None:
            say(f"Downloading Toxiproxy {VERSION}...")
            program = _download(Path(scratch))
        version_of(program)
        program.replace(target)
    return target


def _build(go: str, folder: Path) -> Path:
    stamp = f"-ldflags=-X {MODULE}.Version={VERSION}"
    subprocess.run(
        [go, "install", stamp, f"{MODULE}/cmd/server@v{VERSION}"],
        env=os.environ | {"GOBIN": str(folder), "CGO_ENABLED": "0"},
        cwd=folder,
        check=True,
        capture_output=True,
        text=True,
    )
    return folder / "server"


def release_name() -> str:
    machine = platform.machine().lower()
    return f"toxiproxy-server-{platform.system().lower()}-{_ARCHITECTURES.get(machine, machine)}"


def _download(folder: Path) -> Path:
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    name = release_name()
    try:
        listing = requests.get(f"{RELEASE_URL}/checksums.txt", timeout=30)
        listing.raise_for_status()
        checksums = {file: digest for digest, file in map(str.split, listing.text.splitlines())}
        if name not in checksums:
            raise ValueError("the release has no such file")
        pooch.retrieve(f"{RELEASE_URL}/{name}", f"sha256:{checksums[name]}", name, folder)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Could not download {name}: {error}\nInstall Go and try again, or set "
            "TOXIPROXY_SERVER to a copy of the program."
        ) from error
    (folder / name).chmod(0o755)
    return folder / name


async def run_toxiproxy(
    program: Path, folder: Path, *, task_status: trio.TaskStatus[int] = trio.TASK_STATUS_IGNORED
) -> None:
    """Runs it until cancelled. Reports the port of its API once that answers."""
    port = free_port()

    async def answers() -> bool:
        with suppress(LabError):
            await ToxiproxyApi(Address(LOOPBACK, port)).ping()
            return True
        return False

    def ready() -> None:
        nursery.start_soon(_watch_log, log_of(_NAME, folder))
        task_status.started(port)

    command = [str(program), "-host", LOOPBACK, "-port", str(port)]
    # Each of its collections reads the stacks of a dozen goroutines for every connection.
    env = {"LOG_LEVEL": "warn", "GOGC": "300"}
    async with trio.open_nursery() as nursery:
        await run_server(_NAME, command, folder, env, answers, ready)


async def _watch_log(log: Path) -> None:
    """Raises once Toxiproxy is out of files. It would go on, and pass for a bad network."""
    with log.open("rb") as file:
        said = b""
        while _NO_FILES not in (said := said[-len(_NO_FILES) :] + file.read()):  # noqa: ASYNC110
            await trio.sleep(_READ_LOG_EVERY_S)
    raise LabError(
        "Toxiproxy ran out of open files. Raise the limit (`ulimit -Hn`), or use fewer --devices."
    )
