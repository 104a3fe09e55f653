"""How Node is started, for a JavaScript client."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import chaoslab_guest
from chaoslab.errors import UsageError

OLDEST = (20, 18)  # the first whose undici has an EventSource

_MAIN = Path(chaoslab_guest.__file__).parent / "node" / "main.mjs"
_FLAGS = (
    # Each copy of the client gets its own instance of every module.
    "--experimental-vm-modules",
    "--experimental-import-meta-resolve",
    "--no-experimental-require-module",  # so that a package offers require() its CommonJS form
    # A warning comes once in a process, so only a process's first run would show it.
    "--no-warnings",
    # Node waits for V8's threads whenever its loop is empty, which is slow and can deadlock.
    "--single-threaded",
    # Or each copy's HTTP parser would reserve 10 GB of addresses.
    "--disable-wasm-trap-handler",
    # V8's cache would keep every ES module, and with it every killed copy.
    "--no-compilation-cache",
    "--trace-sigint",  # to say where a client spins
    "--max-old-space-size=2048",
    "--max-semi-space-size=16",
)
# A preloaded module would get past the guest, and a proxy is another host.
_LEFT_OUT = re.compile(r"NODE_(OPTIONS|USE_ENV_PROXY)|(npm_config_)?(\w+_)?proxy", re.IGNORECASE)


def command(entry: str, node: str | Path | None) -> list[str]:
    """The command that starts the guest with `node`, or else with the Node on PATH."""
    found = node or shutil.which("node")
    oldest = ".".join(map(str, OLDEST))
    if found is None:
        raise UsageError(f"{entry} needs Node {oldest} or newer, and there is no `node` on PATH.")
    said = _version(str(found))
    version = re.match(r"v(\d+)\.(\d+)", said)
    if not version or (int(version[1]), int(version[2])) < OLDEST:
        raise UsageError(
            f"{entry} needs Node {oldest} or newer, but `{found} --version` gave: {said[:200]}"
        )
    return [str(found), *_FLAGS, str(_MAIN)]


def environment() -> dict[str, str]:
    kept = {name: text for name, text in os.environ.items() if not _LEFT_OUT.fullmatch(name)}
    # The package `ws` would load its optional native addons, which are refused.
    return {"TZ": "UTC", **kept, "WS_NO_BUFFER_UTIL": "1", "WS_NO_UTF_8_VALIDATE": "1"}


def users_frames(printed: str) -> str:
    """The frames of the user's code, from the stack that Node prints when it is interrupted."""
    frames = re.findall(r"^ +at .*:\d+:\d+\)?$", printed, re.MULTILINE)
    own = (str(_MAIN.parent), _MAIN.parent.as_uri(), "(node:", "at node:")
    return "\n".join(frame for frame in frames if not any(part in frame for part in own))


@cache
def _version(node: str) -> str:
    try:
        done = subprocess.run(
            [node, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=environment(),
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"Cannot run {node}: {error}.") from None
    return (done.stdout + done.stderr).strip()
