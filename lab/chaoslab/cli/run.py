"""The options of `chaoslab run`, which runs scenarios and reports on them."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from chaoslab.cli.options import AllowRemote, Browser, Http, Mobile, Out, Seed, option
from chaoslab.errors import UsageError
from chaoslab_server.backends import BACKENDS, OUTSIDE_BACKENDS, BackendName


def _count_of_workers(typed: str) -> int:
    if typed.casefold() in BACKENDS:
        raise typer.BadParameter(f"here it counts load generators. Use --backend {typed}.")
    if not (typed.strip().isdecimal() and 1 <= int(typed) <= 1000):
        raise typer.BadParameter(f"{typed} is not a whole number from 1 to 1000.")
    return int(typed)


def run(
    scenarios: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SCENARIO]...",
            help="Built-in names or TOML files. Default: the headline comparison.",
        ),
    ] = None,
    strategy: Annotated[
        list[str] | None, option("NAME", "Run this strategy, not the scenario's. Repeatable.")
    ] = None,
    engine: Annotated[
        Literal["sim", "live"] | None,
        typer.Option(
            case_sensitive=False,
            help="sim (the default): virtual time. live: real sockets, Toxiproxy and Locust.",
        ),
    ] = None,
    seed: Seed = 1,
    seeds: Annotated[int, option("COUNT", "How many seeds to run.", min=1, max=1000)] = 1,
    devices: Annotated[int | None, option("N", "Override each scenario's device count.")] = None,
    point: Annotated[
        list[str] | None, option("KEY=VALUE", "Only this part of a sweep. One for each key.")
    ] = None,
    http: Http = None,
    mobile: Mobile = None,
    browser: Browser = None,
    out: Out = None,
    target: Annotated[
        str | None, option("FILE", "Run against the API in this target file. A URL implies live.")
    ] = None,
    allow_remote: AllowRemote = False,
    nginx: Annotated[
        bool,
        typer.Option("--nginx", help='Use real nginx for buffering = "nginx". Implies live.'),
    ] = False,
    backend: Annotated[
        BackendName | None,
        typer.Option(
            case_sensitive=False,
            help="What runs the jobs, in place of the scenario's. All but pool imply live.",
        ),
    ] = None,
    workers: Annotated[
        int | None,
        option(
            "COUNT",
            "Split the devices over this many of `chaoslab worker`. Implies live.",
            parser=_count_of_workers,
        ),
    ] = None,
    listen: Annotated[
        str | None, option("[HOST:]PORT", "Where workers join. Default: 127.0.0.1:5557.")
    ] = None,
    web: Annotated[
        str | None, option("[HOST:]PORT", "Show Locust's web page there. Implies live.")
    ] = None,
    baseline: Annotated[
        Path | None, option("DIR", "Fail if significantly worse than these earlier results.")
    ] = None,
    no_report: Annotated[
        bool,
        typer.Option("--no-report", help="Write result files, but no page or charts."),
    ] = False,
    # From the Python API: JSON of the text of each scenario that has no file, by its argument.
    texts: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run scenarios and write a report. With no scenario, it runs the headline comparison.

    --http, --mobile and --browser override those keys in every scenario. In a sweep over one of
    them, the option keeps the points that have its value. --devices leaves a swept count alone.

    With --nginx, a private nginx does the buffering, idle_timeout and websocket. The model in front
    of it still does capacity and stream_cap, which nginx lacks.
    """
    from chaoslab.features.run.play import run_scenarios
    from chaoslab.features.run.prepare_workers import read_layout
    from chaoslab.plan.possible import require_possible
    from chaoslab.plan.selection import select_runs
    from chaoslab.scenario.load import without_file
    from chaoslab.systems.reference.backends.requirements import moved_to, require_backends
    from chaoslab.target_file.load import load_target

    if nginx and target:
        raise UsageError("--nginx stands in front of the lab's own server, not of a --target.")
    if backend and target:
        raise UsageError("--backend runs the jobs of the lab's own server, not of a --target.")
    api = load_target(target) if target else None
    given = {"--target": api and not api.app, "--nginx": nginx, "--workers": workers, "--web": web}
    given[f"--backend {backend}"] = backend in OUTSIDE_BACKENDS
    live_only = [option for option, value in given.items() if value]
    if live_only and engine == "sim":
        raise UsageError(f"{live_only[0]} needs real sockets, so it cannot go with --engine sim.")
    if api and api.app and (real := live_only + ["--engine live"] * (engine == "live")):
        raise UsageError(
            f"{real[0]} needs real sockets, and the `app` of {target} runs on the virtual clock. "
            "Leave the option out, or give the file `base_url` and `start` in place of `app`."
        )
    unfiled = json.loads(texts.read_text("utf-8")) if texts else {}
    specs = select_runs(
        [without_file(**unfiled[each]) if each in unfiled else each for each in scenarios or []],
        strategy or [],
        engine="live" if live_only or engine == "live" else "sim",
        seeds=range(seed, seed + seeds),
        devices=devices,
        points=point or [],
        http=http,
        mobile=mobile,
        browser=browser,
    )
    if backend:
        specs = [moved_to(backend, spec) for spec in specs]
    if not target:
        require_backends(specs)
        for spec in specs:
            require_possible(spec, None)
    layout = read_layout(specs, workers or 0, listen, web)
    if nginx:
        from chaoslab.systems.reference.nginx import with_real_nginx

        specs = with_real_nginx(specs)
    with ExitStack() as stack:
        if api:
            from chaoslab.features.run.prepare_target import prepare_target

            specs = stack.enter_context(
                prepare_target(
                    api, specs, baseline, allow_remote=allow_remote, workers=layout.workers
                )
            )
        status = run_scenarios(specs, out, baseline, layout, draw=not no_report)
    raise typer.Exit(status)
