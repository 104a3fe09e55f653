"""The options of `chaoslab report`, which rebuilds results from stored runs."""

import sys

import typer

from chaoslab.cli.options import Folder


def report(folder: Folder) -> None:
    """Rebuild measures, charts and pages from stored runs."""
    from chaoslab.features.run.report import report_on
    from chaoslab.store.manifest import Manifest
    from chaoslab.store.out_folder import UNFINISHED, recover
    from chaoslab.store.run_folder import ADVICE, PROXY_HISTORY, VERIFICATION, RunFolder

    recover(folder)
    if (later := folder / UNFINISHED).is_dir():
        print(f"A later command did not end. What it had finished is in {later}.", file=sys.stderr)
    if (folder / PROXY_HISTORY).is_file():
        from chaoslab.features.proxy.folder import report_on_proxy

        raise typer.Exit(report_on_proxy(folder))
    runs = RunFolder.open(folder)
    listed = Manifest(folder).names
    if VERIFICATION in listed:
        from chaoslab.features.verify.folder import report_on_verification, stored_verification

        raise typer.Exit(report_on_verification(runs, stored_verification(folder)))
    if ADVICE in listed and (folder / ADVICE).is_file():
        from chaoslab.features.advise.advice import stored_advice
        from chaoslab.features.advise.run import report_on_advice

        raise typer.Exit(report_on_advice(runs, stored_advice(folder), runs.assess()))
    raise typer.Exit(report_on(runs))
