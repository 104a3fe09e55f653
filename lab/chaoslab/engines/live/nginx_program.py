"""Finds nginx, and puts it in the runs that ask for it."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from chaoslab.errors import UsageError
from chaoslab.plan.spec import RunSpec

INSTALL_HINT = "Install it with `sudo apt-get install nginx` or `brew install nginx`."

_SYSTEM_FOLDERS = ("/usr/local/sbin", "/usr/sbin")  # on root's PATH, but often on nobody else's


def find() -> Path | None:
    found = shutil.which("nginx") or shutil.which("nginx", path=os.pathsep.join(_SYSTEM_FOLDERS))
    return Path(found).absolute() if found else None


def require() -> Path:
    program = find()
    if program is None:
        raise UsageError(f"nginx is not on PATH or in /usr/sbin. {INSTALL_HINT}")
    return program


def version_of(program: Path) -> str:
    try:
        said = subprocess.run([program, "-v"], capture_output=True, timeout=10).stderr
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"{program} does not run: {error}") from error
    version = re.search(rb"^nginx version: \S+/(\S+)", said, re.MULTILINE)
    if version is None:
        raise UsageError(f"{program} is not nginx. {INSTALL_HINT}")
    return version[1].decode()


def with_real_nginx(specs: Sequence[RunSpec]) -> list[RunSpec]:
    """Runs of scenarios with another `buffering` stay as they are."""
    if not any(spec.scenario.proxy.buffering == "nginx" for spec in specs):
        raise UsageError(
            '--nginx stands in for `buffering = "nginx"` in [proxy], which none of these '
            "scenarios has. Set it, or try `chaoslab run nginx-buffering --nginx`."
        )
    version = version_of(require())
    return [
        replace(spec, nginx=version) if spec.scenario.proxy.buffering == "nginx" else spec
        for spec in specs
    ]
