"""The command line. Each command imports what it needs only when run, to keep `--help` quick."""

import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import Annotated, TextIO

import typer

from chaoslab.cli import (
    advise,
    check,
    doctor,
    explain,
    hunt,
    proxy,
    report,
    run,
    safeguards,
    serve,
    worker,
)
from chaoslab.cli.listing import list_built_in
from chaoslab.cli.options import Command
from chaoslab.errors import NO_ROOM, LabError, UsageError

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
app.command(cls=Command)(explain.explain)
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
    # CI cancels with SIGTERM, which deserves the same tidying up as Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(execute(sys.argv[1:]))


def execute(arguments: Sequence[str]) -> int:
    """Runs one command line, and gives its exit status. Every failure ends as a message."""
    try:
        try:
            app(arguments, prog_name="chaoslab")
        finally:
            # Left to Python's exit, a full disk would give status 120, and so would a closed pipe.
            for stream in filter(None, (sys.stderr, sys.stdout)):
                _flush(stream)
    except SystemExit as leaving:
        cut_short = isinstance(leaving.__context__, BrokenPipeError | KeyboardInterrupt)
        return 3 if cut_short or leaving.code == 128 + signal.SIGINT else int(leaving.code or 0)
    except BrokenPipeError:
        return 3
    except Exception as error:
        return _explain_failure(error)
    return 0


def _flush(stream: TextIO) -> None:
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def _explain_failure(error: Exception) -> int:
    """The exit status. Python's own would be 1, which means that an expectation was violated."""
    if isinstance(error, UsageError | LabError):
        print(f"chaoslab: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 3
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        where = error.filename or "the output or a temporary file"
        print(f"chaoslab: Cannot write {where}: {error.strerror}. Make room.", file=sys.stderr)
        return 3
    if isinstance(error, OSError) and error.filename:
        print(f"chaoslab: {error.filename}: {error.strerror}", file=sys.stderr)
        return 2
    traceback.print_exception(error)
    print("chaoslab: the lab itself failed.", file=sys.stderr)
    return 3
