"""The options of the commands that say what is installed."""

from typing import Annotated

import typer


def list_built_in() -> None:
    """List the built-in scenarios and strategies."""
    from chaoslab.commands.listing import show_list

    show_list()


def doctor(
    install: Annotated[
        bool, typer.Option("--install", help="Put Toxiproxy in the cache if it is missing.")
    ] = False,
) -> None:
    """Say what each engine needs, and what is missing."""
    from chaoslab.commands.doctor import examine

    raise typer.Exit(examine(install=install))
