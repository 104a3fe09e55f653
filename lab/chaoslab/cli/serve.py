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
    concurrency: Annotated[
        int, typer.Option(min=1, max=1_000_000, help="Jobs that run at once. The rest wait.")
    ] = 10_000,
    attempts: Annotated[
        int, typer.Option(min=1, max=100, help="Tries before a job becomes a dead letter.")
    ] = 3,
    attempt_timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="How long one attempt may take.",
            show_default="the job's duration plus 60",
        ),
    ] = None,
) -> None:
    """Run the reference job API alone.

    To take webhooks, put their secret in the environment variable CHAOSLAB_WEBHOOK_SECRET.
    """
    from chaoslab.commands.serve import serve_until_stopped, settings_from

    serve_until_stopped(host, port, db, settings_from(concurrency, attempts, attempt_timeout))
