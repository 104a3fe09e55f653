"""Prepares `chaoslab run --workers` and `--web`: checks the addresses before anything listens."""

import socket
import sys
from collections.abc import Sequence

from chaoslab.engines.live.cluster.layout import (
    MASTER_PORT,
    WEB_PORT,
    Layout,
    read_address,
    read_token,
    require_free,
)
from chaoslab.errors import UsageError
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.processes import TOKEN_VARIABLE
from chaoslab_reports.wording import counted


def read_layout(
    specs: Sequence[RunSpec], workers: int, listen: str | None, web: str | None
) -> Layout:
    page = None if web is None else read_address(web, WEB_PORT, "--web")
    if page:
        require_free(page, "--web")
    if not workers:
        if listen is not None:
            raise UsageError("--listen is where workers join, so it needs --workers.")
        return Layout(web=page)
    devices = sum(spec.scenario.devices.count for spec in specs)
    if workers > devices:
        raise UsageError(f"{workers} workers cannot share {counted(devices, 'device')}. Use fewer.")
    master = Layout().listen if listen is None else read_address(listen, MASTER_PORT, "--listen")
    if page and page.port == master.port:
        raise UsageError(f"--web and --listen cannot both have port {master.port}.")
    require_free(master, "--listen")
    return Layout(workers, master, read_token(), page)


def announce(layout: Layout) -> None:
    if layout.web:
        print(f"Locust's page will be at http://{layout.web}", file=sys.stderr)
    if layout.workers:
        host, port = layout.listen
        host = socket.gethostname() if host == "0.0.0.0" else host
        print(
            f"Waiting for {counted(layout.workers, 'worker')}. With the same {TOKEN_VARIABLE}, "
            f"run on each:\n  chaoslab worker {host}:{port}",
            file=sys.stderr,
        )
