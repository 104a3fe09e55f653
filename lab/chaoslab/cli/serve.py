"""The options of `chaoslab serve`, which runs the reference job API alone."""

from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated

import typer

from chaoslab.cli.options import option
from chaoslab_clients.registry import merged
from chaoslab_server.backends import OUTSIDE_BACKENDS, BackendName
from chaoslab_server.default_backend import POOL


def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port. 0 picks a free one.")
    ] = 8000,
    db: Annotated[
        Path,
        option("FILE", "The SQLite file for jobs, keys and events."),
    ] = Path("chaoslab.db"),
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_origin: Annotated[
        list[str] | None,
        option(
            "ORIGIN",
            "Let pages from this origin use the API, as in http://localhost:3000. Repeatable.",
        ),
    ] = None,
    allow_anonymous: Annotated[
        bool,
        typer.Option(
            "--allow-anonymous",
            help="Accept jobs with no Authorization from other hosts too.",
        ),
    ] = False,
    jwt_audience: Annotated[
        str | None,
        option("NAME", "With CHAOSLAB_JWT_KEY: the aud that tokens must have."),
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=1_000_000,
            help="Jobs that run at once. The rest wait.",
            show_default="10,000 in the pool, else 100",
        ),
    ] = None,
    attempts: Annotated[
        int, typer.Option(min=1, max=100, help="Tries at a step before its job is a dead letter.")
    ] = 3,
    attempt_timeout: Annotated[
        float | None,
        option(
            "SECONDS", "How long one attempt may take.", show_default="the step's duration plus 60"
        ),
    ] = None,
    provider_timeout: Annotated[
        float | None,
        option(
            "SECONDS", "How long an external job may go without a callback.", show_default="4 days"
        ),
    ] = None,
    workers: Annotated[
        BackendName, typer.Option(case_sensitive=False, help="The back end that runs the jobs.")
    ] = POOL,
    worker_timeout: Annotated[
        float | None,
        option(
            "SECONDS",
            "The silence after which a worker's steps go to another.",
            show_default="10",
        ),
    ] = None,
    ledger: Annotated[Path | None, option("FILE", "Record each step's side effect here.")] = None,
    **backend_options: str | None,
) -> None:
    """Run the reference job API alone.

    Secrets go in the environment. CHAOSLAB_WEBHOOK_SECRET verifies webhooks.
    CHAOSLAB_JWT_KEY verifies bearer tokens, whose subjects then own the jobs.
    CHAOSLAB_OPERATOR_TOKEN lets your own services set a providerId.
    """
    from chaoslab.features.serve import (
        read_account,
        read_backend,
        serve_until_stopped,
        settings_from,
    )

    typed = {name.replace("_", "-"): value for name, value in backend_options.items()}
    worker = read_backend(workers, typed, worker_timeout, concurrency)
    settings = settings_from(
        concurrency=concurrency,
        attempts=attempts,
        attempt_timeout=attempt_timeout,
        provider_timeout=provider_timeout,
        worker=worker,
        origins=allow_origin or [],
        allow_anonymous=allow_anonymous,
    )
    serve_until_stopped(host, port, db, settings, read_account(jwt_audience), worker, ledger)


def _declare_backend_options() -> None:
    """Put the records' options in place of `**backend_options`, where Typer looks for them."""
    parameters = dict(signature(serve).parameters)
    del parameters["backend_options"]
    names = {"serve itself": dict.fromkeys(name.replace("_", "-") for name in parameters)}
    for backend in OUTSIDE_BACKENDS.values():
        names[f"the back end {backend.name}"] = dict.fromkeys(own.name for own in backend.options)
        for own in backend.options:
            name, words = own.name.replace("-", "_"), f"For {backend.name}: {own.help}"
            described = option(own.metavar, words, show_default=own.default or False)
            serve.__annotations__[name] = Annotated[str | None, described]
            parameters[name] = Parameter(
                name, Parameter.KEYWORD_ONLY, default=None, annotation=serve.__annotations__[name]
            )
    merged("option", names)
    vars(serve)["__signature__"] = Signature(list(parameters.values()))


_declare_backend_options()
