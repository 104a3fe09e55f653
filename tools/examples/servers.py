"""The example servers: their environments, and a `verify` of each in a folder of its own."""

import gzip
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from chaoslab.errors import LabError

SERVERS = Path(__file__).parents[2] / "examples/servers"
_LONGEST_S = 600


@dataclass(frozen=True)
class Example:
    """One target file under examples/servers."""

    name: str
    preset: str  # which is also its folder
    package: str  # the one that is on trial
    file: str = "target.toml"
    uploads: bool = False

    @property
    def folder(self) -> Path:
        return SERVERS / self.preset

    @property
    def version(self) -> str:
        pins = (self.folder / "requirements.txt").read_text("utf-8")
        return str(re.findall(rf"(?m)^{self.package}==(\S+)", pins)[0])


EXAMPLES = {
    each.name: each
    for each in (
        Example("mcp", "mcp", "mcp"),
        Example("a2a", "a2a", "a2a-sdk"),
        Example("gradio", "gradio", "gradio"),
        Example("langgraph", "langgraph", "langgraph-api"),
        Example("fastapi-memory", "fastapi", "asgi-idempotency-header", "memory.toml", True),
        Example("fastapi-redis", "fastapi", "asgi-idempotency-header", "redis.toml", True),
        Example("socketio", "socketio", "python-socketio"),
    )
}


def install(example: Example) -> None:
    """Gives the example an environment with its pinned versions, unless it has one."""
    pins, environment = example.folder / "requirements.txt", example.folder / ".venv"
    installed = environment / "installed.txt"
    if installed.exists() and installed.read_bytes() == pins.read_bytes():
        return
    print(f"Installing {example.package} {example.version}...", file=sys.stderr)
    shutil.rmtree(environment, ignore_errors=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    pip = [sys.executable, "-m", "pip", "--python", str(environment), "install", "--quiet"]
    options = ["--disable-pip-version-check", "--no-compile", "--no-deps", "--requirement"]
    subprocess.run([*pip, *options, pins], check=True)
    shutil.copy(pins, installed)


@dataclass(frozen=True)
class Finished:
    """What one `verify` left behind."""

    exit_status: int
    results: Path
    ledger: Path
    leaks: list[Path]  # the files that have the password in them


def verify(example: Example, scratch: Path, *, job_s: float, reads_ledger: bool) -> Finished:
    """Runs `chaoslab verify` on a copy of the example, with free ports and an empty ledger."""
    folder = scratch / example.preset
    left_by_hand = ("ledger.log", "appendonlydir", "redis.sock", ".*")
    shutil.copytree(example.folder, folder, ignore=shutil.ignore_patterns(*left_by_hand))
    shutil.copy(SERVERS / "work.py", scratch)
    (folder / ".venv").symlink_to(example.folder / ".venv")
    text = (folder / example.file).read_text("utf-8")
    ports = {port: str(_free_port()) for port in re.findall(r"127\.0\.0\.1:(\d+)", text)}
    text = re.sub(r"\d+", lambda number: ports.get(number[0], number[0]), text)
    (folder / example.file).write_text(text if reads_ledger else text.split("[executions]")[0])

    password, results, printed = secrets.token_hex(), scratch / "results", scratch / "printed.txt"
    ledger = folder / "ledger.log"
    settings = {"JOB_SECONDS": str(job_s), "APP_PASSWORD": password, "LEDGER": str(ledger)}
    with printed.open("wb") as output:
        status = subprocess.run(
            [sys.executable, "-m", "chaoslab", "verify", example.file, "--out", results],
            cwd=folder,
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            timeout=_LONGEST_S,
        ).returncode
    if not (results / "verify.json").exists():
        raise LabError(f"verify gave no results, and status {status}:\n{printed.read_text()}")
    written = [printed, *(file for file in results.rglob("*") if file.is_file())]
    return Finished(status, results, ledger, [f for f in written if password.encode() in _plain(f)])


def _plain(file: Path) -> bytes:
    return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()


# Below the range that the system hands out, so that no connection takes a port during a restart.
_PORTS = iter(range(20_000 + os.getpid() % 100 * 100, 32_000))
_choosing = threading.Lock()


def _free_port() -> int:
    with _choosing:
        for port in _PORTS:
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                return port
    raise LabError("No port is free.")
