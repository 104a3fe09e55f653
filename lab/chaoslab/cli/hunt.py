"""`chaoslab hunt`."""

from typing import Annotated

import typer

from chaoslab.cli.options import Out, Seed


def hunt(
    strategy: Annotated[
        str, typer.Option(metavar="NAME", help="The strategy to break.")
    ] = "default",
    scenario: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A scenario that defines the strategy, if not built in."),
    ] = None,
    schedules: Annotated[
        int, typer.Option(min=1, max=1_000_000, metavar="COUNT", help="How many to draw.")
    ] = 200,
    seed: Seed = 1,
    out: Out = None,
) -> None:
    """Search random faults for one that does harm, and shrink it."""
    from chaoslab.features.hunt.run import hunt_for_harm

    raise typer.Exit(hunt_for_harm(strategy, scenario, schedules=schedules, seed=seed, out=out))
