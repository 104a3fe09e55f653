"""The options of `chaoslab check`, which probes someone else's job API."""

import sys
from functools import partial
from typing import Annotated

import typer

from chaoslab.cli.options import AllowRemote
from chaoslab.errors import UsageError


def check(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A file that describes the API.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the probes as JSON.")] = False,
    allow_remote: AllowRemote = False,
) -> None:
    """Probe your own job API: its keys, status and streams.

    On sockets it makes about six real jobs. Choose a body whose job takes a few seconds and reports
    progress. Only a job that is quiet for over 30 s tests the heartbeat.

    Heartbeats are recognised by having no ID, or by a usual name such as ping. Leave any other out
    of `names`. An API that rolls back an abandoned submit needs [executions], since it otherwise
    looks just like one that loses the key.
    """
    from chaoslab.config.times import write_time
    from chaoslab.features.check import report
    from chaoslab.features.check.client import MOST_JOBS
    from chaoslab.features.check.runner import run_probes, usual_jobs
    from chaoslab.systems.target.against import run_against
    from chaoslab.systems.target.deployment import started
    from chaoslab.systems.target.session import TargetError
    from chaoslab.target_file.load import load_target, require_permission
    from chaoslab_reports.render.terminal import print_document

    described = load_target(target)
    usual = usual_jobs(described)
    would = f"make about {usual} real jobs there, or up to {MOST_JOBS} if its keys do not hold"
    require_permission(described, allow_remote=allow_remote, would=would)
    limit = write_time(described.job_timeout)
    how = " on the virtual clock" if described.app else f"; a job may take up to {limit}"
    print(f"Probing {target}{how}...", file=sys.stderr)
    try:
        with started(described):
            result = run_against(described, partial(run_probes, described))
    except TargetError as error:
        raise UsageError(f"{target}: {error}") from None
    if as_json:
        print(report.as_json(result))
        for note in result.overall.notes:
            print(note, file=sys.stderr)
    else:
        print_document(report.as_document(result))
    raise typer.Exit(result.overall.exit_status)
