"""The options of `chaoslab verify`, which gives one verdict on someone else's job API."""

from typing import Annotated

import typer

from chaoslab.cli.options import AllowRemote, Out


def verify(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A file that describes the API.")],
    out: Out = None,
    allow_remote: AllowRemote = False,
    no_report: Annotated[
        bool, typer.Option("--no-report", help="Write result files, but no page.")
    ] = False,
) -> None:
    """Test your own job API with the probes and short scenarios, for one verdict.

    On sockets it makes about 40 real jobs. An `app` also meets a day away and a short hunt. Choose
    a body whose job takes a few seconds and reports progress.
    """
    from chaoslab.features.verify.run import verify_target
    from chaoslab.target_file.load import load_target

    described = load_target(target)
    raise typer.Exit(verify_target(described, out, allow_remote=allow_remote, draw=not no_report))
