"""Starts the example Express API, sound or with flaws from flawed_express.mjs."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab_runs import needs

EXAMPLE = Path(__file__).parents[1] / "examples" / "express"
_FLAWED = Path(__file__).with_name("flawed_express.mjs")


@dataclass(frozen=True)
class ExpressApi:
    url: str
    target: str  # the text of its target file


def needs_express() -> str:
    node = needs(shutil.which("node"), "node")
    needs((EXAMPLE / "node_modules").is_dir(), "Express: run `npm ci --prefix examples/express`")
    return str(node)


@contextmanager
def express_api(
    flaws: Sequence[str] = (),
    job_seconds: float = 2.0,
    *,
    heartbeat_seconds: float = 15.0,
    executions: bool = True,
) -> Iterator[ExpressApi]:
    """With no flaws and the usual heartbeat, it is the very program that users run."""
    program = _FLAWED if flaws or heartbeat_seconds != 15 else EXAMPLE / "server.js"
    settings = {
        "PORT": "0",
        "JOB_SECONDS": str(job_seconds),
        "HEARTBEAT_SECONDS": str(heartbeat_seconds),
        "FLAWS": ",".join(flaws),
    }
    with subprocess.Popen(
        [needs_express(), program],
        env=os.environ | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout
            url = process.stdout.readline().strip()
            assert url.startswith("http://"), "the Express API did not start"
            target = (EXAMPLE / "target.toml").read_text().replace("http://127.0.0.1:3000", url)
            if "tutorial" in flaws:
                target = target.replace("[events]\n", '[events]\nnames = ["update"]\n')
            yield ExpressApi(url, target if executions else target.partition("[executions]")[0])
        finally:
            process.kill()
