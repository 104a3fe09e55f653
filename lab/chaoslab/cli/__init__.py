"""The command line. Each command imports what it needs only when run, to keep `--help` quick."""

import io
import os
import signal
import sys
import traceback
from typing import Annotated, TextIO

import typer

from chaoslab.cli import about, advise, hunt, run, safeguards, serve, stored, targets, worker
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
app.command("list")(about.list_built_in)
app.command(cls=Command)(stored.report)
app.command(cls=Command)(stored.explain)
app.command(cls=Command)(targets.check)
app.command(cls=Command)(targets.proxy)
app.command(cls=Command)(hunt.hunt)
app.command(cls=Command)(safeguards.safeguards)
app.command(cls=Command)(advise.advise)
app.command(cls=Command)(serve.serve)
app.command(cls=Command)(worker.worker)
app.command(cls=Command)(about.doctor)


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
    # CI cancels with SIGTERM, which deserves the same tidying up as Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run_command()
    except SystemExit as leaving:
        cut_short = isinstance(leaving.__context__, BrokenPipeError | KeyboardInterrupt)
        sys.exit(3 if cut_short or leaving.code == 128 + signal.SIGINT else leaving.code)
    except BrokenPipeError:
        sys.exit(3)
    except Exception as error:
        sys.exit(_explain_failure(error))


def _run_command() -> None:
    try:
        app()
    finally:
        # Left to Python's exit, a full disk would give status 120, and so would a closed pipe.
        for stream in filter(None, (sys.stderr, sys.stdout)):
            _flush(stream)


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
