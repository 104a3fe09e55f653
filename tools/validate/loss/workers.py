"""Measures each side in a process of its own, which cannot outlive this one.

Only the kernel side's process enters namespaces, so they end with it.
"""

import ctypes
import os
import pickle
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .rows import Measured, Plan

PR_SET_PDEATHSIG = 1
PROGRAMS = {"nft": "nftables", "ip": "iproute2", "nsenter": "util-linux"}  # with their packages

_ROOT = Path(__file__).parents[3]
# A user's PATH often lacks the folders of system programs.
_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])


class CannotRun(Exception):
    """This machine does not allow the check."""


def die_with(parent: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)  # it had died already


def missing_packages() -> list[str]:
    return [package for name, package in PROGRAMS.items() if not shutil.which(name, path=_PATH)]


def measure_both(plan: Plan) -> tuple[Measured, Measured]:
    """On the model, and on the kernel."""
    if sys.platform != "linux":
        raise CannotRun("It needs Linux's network namespaces")
    if missing := missing_packages():
        raise CannotRun(f"It needs {' and '.join(missing)} to be installed")
    with _worker("kernel", plan) as kernel, _worker("model", plan) as model:
        real = _result(kernel)
        return _result(model), real


@contextmanager
def _worker(side: str, plan: Plan) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", f"{__package__}.worker", side, str(os.getpid())]
    command.append(pickle.dumps(plan).hex())
    environment = os.environ | {"PATH": _PATH}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, cwd=_ROOT, env=environment, process_group=0
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _result(process: subprocess.Popen[bytes]) -> Measured:
    output, _ = process.communicate()
    if process.returncode:
        raise RuntimeError(f"A worker ended with status {process.returncode}; its error is above")
    result: Measured | CannotRun = pickle.loads(output)
    if isinstance(result, CannotRun):
        raise result
    return result
