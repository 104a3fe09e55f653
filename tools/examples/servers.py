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
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from chaoslab.errors import LabError

SERVERS = Path(__file__).parents[2] / "examples/servers"
LEDGER = "ledger.log"
_LONGEST_S = 1800


@dataclass(frozen=True)
class Example:
    """One target file under examples/servers."""

    name: str
    preset: str  # which is also its folder
    package: str  # the one that is on trial
    app: str = "app:app"  # what serves it on the virtual clock
    file: str = "target.toml"
    uploads: bool = False
    refused_for: str = ""  # what it reaches that the virtual clock must refuse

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
        Example("a2a", "a2a", "a2a-sdk", "app:create_app"),
        Example("gradio", "gradio", "gradio", "app:create_app"),
        Example("langgraph", "langgraph", "langgraph-api", "app:create_app"),
        *(
            Example(
                f"fastapi-{keys}",
                "fastapi",
                "asgi-idempotency-header",
                file=f"{keys}.toml",
                uploads=True,
                refused_for="redis.sock",
            )
            for keys in ("memory", "redis")
        ),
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


class Refused(LabError):
    """`verify` gave no results. The message has what it printed."""


@dataclass(frozen=True)
class Finished:
    """What one `verify` left behind."""

    exit_status: int
    results: Path
    target: Path
    settings: dict[str, str]  # what was added to its environment
    leaks: list[Path]  # the files that have the password in them


def verify(
    example: Example, scratch: Path, *, engine: str, job_s: float, reads_ledger: bool
) -> Finished:
    """Runs `chaoslab verify` on a copy of the example, with free ports and an empty ledger."""
    folder = scratch / example.preset
    left_by_hand = (LEDGER, "appendonlydir", "redis.sock", ".*")
    shutil.copytree(example.folder, folder, ignore=shutil.ignore_patterns(*left_by_hand))
    shutil.copy(SERVERS / "work.py", scratch)
    (folder / ".venv").symlink_to(example.folder / ".venv")
    target = folder / example.file
    text = target.read_text("utf-8")
    text = as_app(text, example.app) if engine == "sim" else _on_free_ports(text)
    target.write_text(text if reads_ledger else text.split("[executions]")[0])

    password, results, printed = secrets.token_hex(), scratch / "results", scratch / "printed.txt"
    settings = {"JOB_SECONDS": str(job_s), "APP_PASSWORD": password, "LEDGER": LEDGER}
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
    if status == 2 or not (results / "verify.json").exists():
        raise Refused(f"verify gave no results, and status {status}:\n{printed.read_text()}")
    written = [printed, *(file for file in results.rglob("*") if file.is_file())]
    leaks = [file for file in written if password.encode() in _plain(file)]
    return Finished(status, results, target, settings, leaks)


def as_app(text: str, app: str) -> str:
    """A target file for sockets, with `app` and `python` in place of its URLs and commands."""
    urls = tomllib.loads(text)["base_url"]
    urls = [urls] if isinstance(urls, str) else urls
    keys = f'app = "{app}"\npython = ".venv/bin/python"\nreplicas = {len(urls)}\n'
    text = re.sub(r"(?ms)^base_url = .*?(?=^job_timeout)", keys, text)
    return text.replace('\npath = "', f'\npath = "{urlsplit(urls[0]).path}')


def _on_free_ports(text: str) -> str:
    ports = {port: str(_free_port()) for port in re.findall(r"127\.0\.0\.1:(\d+)", text)}
    return re.sub(r"\d+", lambda number: ports.get(number[0], number[0]), text)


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
