"""The options of `chaoslab worker`, which carries a share of a live run's devices."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from chaoslab.cli.options import option
from chaoslab.errors import UsageError


def worker(
    master: Annotated[
        str, typer.Argument(metavar="MASTER", help="HOST[:PORT] of `chaoslab run --workers`.")
    ],
    toxiproxy: Annotated[
        str | None, option("PORT", "Use the Toxiproxy that is running on this host.")
    ] = None,
) -> None:
    """Carry a share of a live run's devices.

    Put the master's secret in the environment variable CHAOSLAB_JOIN_TOKEN.
    """
    if sys.platform == "win32":
        raise UsageError("A worker needs Linux, macOS or WSL.")
    from chaoslab.engines.live.cluster import layout
    from chaoslab.engines.live.cluster.worker import work
    from chaoslab.engines.live.toxiproxy import program as toxiproxy_program
    from chaoslab.runtime.interrupts import run_interruptibly

    address, token = layout.read_address(master, layout.MASTER_PORT, "MASTER"), layout.read_token()
    relay = (
        layout.read_address(toxiproxy, layout.TOXIPROXY_PORT, "--toxiproxy")
        if toxiproxy
        else toxiproxy_program.require()
    )
    say = partial(print, file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory(prefix="chaoslab-") as scratch:
        run_interruptibly(partial(work, address, token, relay, Path(scratch), say))
    say("Finished. The results are with the master.")
