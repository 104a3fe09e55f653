"""The options of `chaoslab serve`."""

from pathlib import Path
from typing import Annotated

import typer


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    db: Annotated[
        Path, typer.Option(metavar="FILE", help="The SQLite file for jobs, keys and events.")
    ] = Path("chaoslab.db"),
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Run the reference job API alone."""
    from chaoslab.commands.serve import serve_until_stopped

    serve_until_stopped(host, port, db)
