"""The options of `chaoslab worker`."""

from typing import Annotated

import typer


def worker(
    master: Annotated[
        str,
        typer.Argument(metavar="MASTER", help="HOST[:PORT] of `chaoslab run --workers`."),
    ],
    toxiproxy: Annotated[
        str | None,
        typer.Option(metavar="HOST[:PORT]", help="Use this running Toxiproxy, and start none."),
    ] = None,
) -> None:
    """Carry a share of a live run's devices.

    Put the master's secret in the environment variable CHAOSLAB_JOIN_TOKEN.
    """
    from chaoslab.commands.worker import join

    join(master, toxiproxy)
