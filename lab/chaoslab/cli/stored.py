"""The options of the commands that read a folder of runs."""

import sys
from typing import Annotated

import typer

from chaoslab.cli.options import Folder


def report(folder: Folder) -> None:
    """Rebuild measures, charts and pages from stored runs."""
    from chaoslab.commands.report import report_on
    from chaoslab.store.out_folder import UNFINISHED, recover
    from chaoslab.store.run_folder import PROXY_HISTORY, RunFolder

    recover(folder)
    if (later := folder / UNFINISHED).is_dir():
        print(f"A later command did not end. What it had finished is in {later}.", file=sys.stderr)
    if (folder / PROXY_HISTORY).is_file():
        from chaoslab.features.proxy.folder import report_on_proxy

        raise typer.Exit(report_on_proxy(folder))
    raise typer.Exit(report_on(RunFolder.open(folder)))


def explain(
    folder: Folder,
    operation: Annotated[
        str | None,
        typer.Argument(help="As in operations.csv, such as d12-1. Default: the first gone wrong."),
    ] = None,
    scenario: Annotated[str | None, typer.Option(metavar="NAME", help="Only its runs.")] = None,
    strategy: Annotated[str | None, typer.Option(metavar="NAME", help="Only its runs.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Only its runs.")] = None,
) -> None:
    """Tell one operation's story, step by step."""
    from chaoslab.commands.explain import explain_operation

    explain_operation(folder, operation, scenario=scenario, strategy=strategy, seed=seed)
