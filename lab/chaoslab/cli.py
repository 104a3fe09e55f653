"""The command line. Each command imports what it needs only when run, to keep `--help` quick."""

import io
import signal
import sys
import traceback
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from chaoslab.errors import LabError, UsageError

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

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `chaoslab run` made.")]

Seed = Annotated[int, typer.Option(min=0, max=2**53, metavar="N", help="Fixes all that is random.")]
AllowRemote = Annotated[
    bool, typer.Option("--allow-remote", help="Make real jobs on a target that is not loopback.")
]
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Where results go, replacing earlier ones there. Default: a new folder in runs/.",
    ),
]


class EngineName(StrEnum):
    sim = "sim"
    live = "live"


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


@app.command()
def run(
    scenarios: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SCENARIO]...",
            help="Built-in names or TOML files. None means the headline comparison.",
        ),
    ] = None,
    strategy: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Run this in place of `compare`. Repeatable."),
    ] = None,
    engine: Annotated[
        EngineName | None,
        typer.Option(
            case_sensitive=False,
            help="sim (the default): virtual time. live: real sockets, Toxiproxy and Locust.",
        ),
    ] = None,
    seed: Seed = 1,
    seeds: Annotated[
        int, typer.Option(min=1, max=1000, metavar="COUNT", help="How many seeds to run.")
    ] = 1,
    devices: Annotated[
        int | None, typer.Option(metavar="N", help="In place of each scenario's own count.")
    ] = None,
    out: Out = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Run against the API that it describes. Implies live."),
    ] = None,
    allow_remote: AllowRemote = False,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Earlier results. Fail if these are clearly worse."),
    ] = None,
) -> None:
    """Run scenarios, print a table and write a report."""
    from chaoslab.commands.run import run_scenarios
    from chaoslab.selection import select_runs

    if target and engine == EngineName.sim:
        raise UsageError("--target needs real sockets, so it cannot go with --engine sim.")
    specs = select_runs(
        scenarios or [],
        strategy or [],
        engine="live" if target or engine == EngineName.live else "sim",
        seeds=range(seed, seed + seeds),
        devices=devices,
    )
    if target:
        from chaoslab.commands.aim import aim_at

        specs = aim_at(target, specs, baseline, allow_remote=allow_remote)
    raise typer.Exit(run_scenarios(specs, out, baseline))


@app.command("list")
def list_built_in() -> None:
    """List the built-in scenarios and strategies."""
    from chaoslab.commands.listing import show_list

    show_list()


@app.command()
def report(folder: Folder) -> None:
    """Rebuild measures, charts and pages from stored runs."""
    from chaoslab.commands.report import report_on
    from chaoslab.run_folder import PROXY_HISTORY, RunFolder

    if (folder / PROXY_HISTORY).is_file():
        from chaoslab.proxy.folder import report_on_proxy

        raise typer.Exit(report_on_proxy(folder))
    raise typer.Exit(report_on(RunFolder.open(folder)))


@app.command()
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


@app.command()
def check(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A file that describes the API.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the probes as JSON.")] = False,
    allow_remote: AllowRemote = False,
) -> None:
    """Probe your own job API: its keys, status and event stream."""
    from chaoslab.commands.check import check_target

    raise typer.Exit(check_target(target, as_json=as_json, allow_remote=allow_remote))


@app.command()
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


@app.command()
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
    from chaoslab.commands.hunt import hunt_for_harm

    raise typer.Exit(hunt_for_harm(strategy, scenario, schedules=schedules, seed=seed, out=out))


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    db: Annotated[
        Path, typer.Option(metavar="FILE", help="The SQLite file for jobs, keys and events.")
    ] = Path("chaoslab.db"),
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Run the reference job API alone."""
    from chaoslab.commands.serve import serve_until_stopped

    serve_until_stopped(host, port, db)


@app.command()
def doctor(
    install: Annotated[
        bool, typer.Option("--install", help="Put Toxiproxy in the cache if it is missing.")
    ] = False,
) -> None:
    """Say what each engine needs, and what is missing."""
    from chaoslab.commands.doctor import examine

    raise typer.Exit(examine(install=install))


def main() -> None:
    # CI cancels with SIGTERM, which deserves the same tidying up as Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except SystemExit as leaving:
        cut_short = isinstance(leaving.__context__, BrokenPipeError | KeyboardInterrupt)
        sys.exit(3 if cut_short or leaving.code == 128 + signal.SIGINT else leaving.code)
    except Exception as error:
        sys.exit(_explain_failure(error))


def _explain_failure(error: Exception) -> int:
    """The exit status. Python's own would be 1, which means that an expectation was violated."""
    if isinstance(error, UsageError | LabError):
        print(f"chaoslab: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 3
    if isinstance(error, OSError) and error.filename:
        print(f"chaoslab: {error.filename}: {error.strerror}", file=sys.stderr)
        return 2
    traceback.print_exception(error)
    print("chaoslab: the lab itself failed.", file=sys.stderr)
    return 3
