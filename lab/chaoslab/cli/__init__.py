"""The command line. Each command imports what it needs only when run, to keep `--help` quick."""

import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, TextIO

import typer

from chaoslab.cli import (
    advise,
    chart,
    check,
    doctor,
    explain,
    hunt,
    init,
    proxy,
    report,
    run,
    safeguards,
    serve,
    verify,
    worker,
)
from chaoslab.cli.listing import list_built_in
from chaoslab.cli.options import Command
from chaoslab.errors import ENDING_VARIABLE, NO_ROOM, CutShort, Ending, LabError, UsageError

_INTERRUPTED = Ending(3, "Interrupted.")

app = typer.Typer(
    help="When the network misbehaves, does a long-running job run once, and does the person "
    "who started it find out how it ended? Start with: chaoslab run",
    epilog="Exit status: 0 all expectations hold; 1 one is violated; 2 bad usage or input, or a "
    "missing tool; 3 inconclusive, interrupted, or the lab itself failed.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

app.command(cls=Command)(run.run)
app.command("list")(list_built_in)
app.command(cls=Command)(report.report)
app.command(cls=Command)(chart.chart)
app.command(cls=Command)(explain.explain)
app.command(cls=Command)(init.init)
app.command(cls=Command)(verify.verify)
app.command(cls=Command)(check.check)
app.command(cls=Command)(proxy.proxy)
app.command(cls=Command)(hunt.hunt)
app.command(cls=Command)(safeguards.safeguards)
app.command(cls=Command)(advise.advise)
app.command(cls=Command)(serve.serve)
app.command(cls=Command)(worker.worker)
app.command(cls=Command)(doctor.doctor)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"chaoslab {version('chaoslab')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    """The program: sets up its process, and exits with the command's status."""
    # Imports and results are many objects and little garbage, so looking for it often is a waste.
    gc.set_threshold(100_000)
    # CI cancels with SIGTERM, which deserves the same tidying up as Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    ending_file = os.environ.pop(ENDING_VARIABLE, None)  # so that no child writes there too
    ending = execute(sys.argv[1:])
    if ending_file:
        with suppress(OSError):
            ending.write(Path(ending_file))
    gc.freeze()  # or Python's exit would spend a sixth of a small run on collecting garbage
    sys.exit(ending.status)


def execute(arguments: Sequence[str]) -> Ending:
    """Runs one command line. Every failure ends as a message on standard error."""
    try:
        try:
            app(arguments, prog_name="chaoslab")
        finally:
            # Left to Python's exit, a full disk would give status 120, and so would a closed pipe.
            for stream in filter(None, (sys.stderr, sys.stdout)):
                _flush(stream)
    except SystemExit as leaving:
        return _ending_of(leaving)
    except CutShort as stop:
        return Ending(stop.status, str(stop))
    except BrokenPipeError:
        return _INTERRUPTED
    except Exception as error:
        if (ending := _explain_failure(error)) is None:
            trace = traceback.format_exc()
            print(f"{trace}chaoslab: the lab itself failed.", file=sys.stderr)
            return Ending(3, trace)  # Python's own status would be 1, a violated expectation
        print(f"chaoslab: {ending.problem}", file=sys.stderr)
        return ending
    return Ending(0)


def _ending_of(leaving: SystemExit) -> Ending:
    """Reads Typer's exit, which has the exception that Typer handled as its context."""
    status, cause = int(leaving.code or 0), leaving.__context__
    if isinstance(cause, BrokenPipeError | KeyboardInterrupt) or status == 128 + signal.SIGINT:
        return _INTERRUPTED
    if isinstance(cause, typer.BadParameter):
        return Ending(status, cause.format_message())
    return Ending(status, None if isinstance(cause, typer.Exit) else str(cause))


def _flush(stream: TextIO) -> None:
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def _explain_failure(error: Exception) -> Ending | None:
    """The status and message for a failure, or None for one that can only be a bug."""
    if isinstance(error, UsageError | LabError):
        return Ending(2 if isinstance(error, UsageError) else 3, str(error))
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        where = error.filename or "the output or a temporary file"
        return Ending(3, f"Cannot write {where}: {error.strerror}. Make room.")
    if isinstance(error, OSError) and error.filename:
        return Ending(2, f"{error.filename}: {error.strerror}")
    return None
