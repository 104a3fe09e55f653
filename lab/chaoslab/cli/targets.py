"""The options of the commands that face someone else's API."""

from typing import Annotated

import typer

from chaoslab.cli.options import AllowRemote, Out, Seed


def check(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A file that describes the API.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the probes as JSON.")] = False,
    allow_remote: AllowRemote = False,
) -> None:
    """Probe your own job API: its keys, status and event stream."""
    from chaoslab.commands.check import check_target

    raise typer.Exit(check_target(target, as_json=as_json, allow_remote=allow_remote))


def proxy(
    scenario: Annotated[str, typer.Argument(help="A built-in name or a TOML file.")],
    target: Annotated[str, typer.Option(metavar="FILE", help="A file that describes the API.")],
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="For the app. 0 picks a free one.")
    ] = 8080,
    control_port: Annotated[
        int, typer.Option(min=0, max=65535, help="For firing faults; always on loopback.")
    ] = 0,
    host: Annotated[str, typer.Option(help="The address for the app.")] = "127.0.0.1",
    seed: Seed = 1,
    out: Out = None,
    allow_remote: AllowRemote = False,
) -> None:
    """Put a real browser, simulator or phone behind the faults."""
    from chaoslab.commands.proxy import proxy_until_stopped

    status = proxy_until_stopped(
        scenario,
        target,
        host=host,
        port=port,
        control_port=control_port,
        seed=seed,
        out=out,
        allow_remote=allow_remote,
    )
    raise typer.Exit(status)
