"""`chaoslab serve`: checks its options and environment, then runs the server and its worker."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from chaoslab.config.errors import listed
from chaoslab.engines.live.cluster.layout import read_address
from chaoslab.errors import UsageError
from chaoslab.runtime.interrupts import run_interruptibly
from chaoslab.systems.reference.backends.requirements import require_installed
from chaoslab_server import Settings, Store, StoreError, serve
from chaoslab_server.backends import BACKENDS, OUTSIDE_BACKENDS
from chaoslab_server.backends.process import keep_worker_running
from chaoslab_server.backends.protocol import WorkerConfig
from chaoslab_server.backends.record import (
    DEFAULT_CONCURRENCY,
    DEFAULT_TIMEOUT,
    TIMEOUT_RANGE,
    ServeOption,
)
from chaoslab_server.default_backend import POOL
from chaoslab_server.http.access import Account, authorization_header, jwt_subject
from chaoslab_server.ledger import Ledger, LedgerFile, no_ledger
from chaoslab_server.settings import check_operator_token, read_origin
from chaoslab_server.signatures import check_secret, new_secret

# Not options, since any user of the machine can read a command line.
SECRET_VARIABLE = "CHAOSLAB_WEBHOOK_SECRET"
OPERATOR_VARIABLE = "CHAOSLAB_OPERATOR_TOKEN"
JWT_VARIABLE = "CHAOSLAB_JWT_KEY"
MAX_ATTEMPT_DAYS = 30
MAX_PROVIDER_DAYS = 365


def read_backend(
    name: str, options: Mapping[str, str | None], timeout: float | None, concurrency: int | None
) -> WorkerConfig | None:
    """The worker's settings, but for those that need the database. None if there is no worker."""
    typed = {option: value for option, value in options.items() if value is not None}
    for option in [*typed, *(["worker-timeout"] if timeout is not None else [])]:
        takers = [
            backend.name
            for backend in OUTSIDE_BACKENDS.values()
            if option in ("worker-timeout", *(each.name for each in backend.options))
        ]
        if name not in takers:
            raise UsageError(f"--{option} has no effect without --workers {listed(takers)}.")
    if (backend := BACKENDS[name]).embedded:
        return None
    require_installed(backend, private=False)
    least, most = TIMEOUT_RANGE
    if not least <= (timeout := DEFAULT_TIMEOUT if timeout is None else timeout) <= most:
        raise UsageError(
            f"--worker-timeout must be from {least:g} to {most:g} seconds, not {timeout:g}."
        )
    if (concurrency := concurrency or DEFAULT_CONCURRENCY) > (places := backend.max_concurrency):
        raise UsageError(f"--concurrency may be at most {places:,} on {name}, not {concurrency:,}.")
    values = {option.name: _read_option(name, option, typed) for option in backend.options}
    return WorkerConfig(name, values, new_secret(), concurrency, timeout)


def _read_option(backend: str, option: ServeOption, typed: Mapping[str, str]) -> str:
    flag, value = f"--{option.name}", option.value(typed, os.environ)
    if not value and option.default is None:
        ways = f"{flag}, or {option.variable}" if option.variable else flag
        raise UsageError(f"--workers {backend} needs {ways}, such as {flag} {option.example}.")
    if option.usual_port:
        return str(read_address(value, option.usual_port, flag))
    try:
        return option.read(value)
    except ValueError as error:
        raise UsageError(str(error)) from None


def settings_from(
    *,
    concurrency: int | None,
    attempts: int,
    attempt_timeout: float | None,
    provider_timeout: float | None,
    worker: WorkerConfig | None,
    origins: list[str],
    allow_anonymous: bool,
) -> Settings:
    """The server's settings, from the command's options and the environment."""
    _check_seconds("--attempt-timeout", attempt_timeout, MAX_ATTEMPT_DAYS)
    _check_seconds("--provider-timeout", provider_timeout, MAX_PROVIDER_DAYS)
    with _blaming("--allow-origin"):
        origins = [read_origin(origin) for origin in origins]
    if (secret := os.environ.get(SECRET_VARIABLE)) is not None:
        with _blaming(
            SECRET_VARIABLE,
            "Use your provider's, make one with "
            '`echo "whsec_$(openssl rand -base64 32)"`, or unset it to take no webhooks.',
        ):
            check_secret(secret)
    if (token := os.environ.get(OPERATOR_VARIABLE)) is not None:
        with _blaming(OPERATOR_VARIABLE, "Make one with `openssl rand -hex 16`."):
            check_operator_token(token)
    # An operator who has tokens verified does not mean a missing one to pass, even on loopback.
    decided = allow_anonymous or JWT_VARIABLE in os.environ
    return Settings(
        concurrency=concurrency or Settings.concurrency,
        attempts=attempts,
        attempt_timeout=attempt_timeout,
        webhook_secret=secret,
        provider_timeout=provider_timeout or Settings.provider_timeout,
        operator_token=token,
        allow_anonymous=allow_anonymous if decided else None,
        backend=worker.backend if worker else POOL,
        worker_secret=worker.secret if worker else None,
        allowed_origins=origins,
    )


def read_account(audience: str | None) -> Account:
    """How callers are named: by a verified JWT if there is a key, or else by their header."""
    if (key := os.environ.get(JWT_VARIABLE)) is None:
        if audience is not None:
            raise UsageError(f"--jwt-audience has no effect unless {JWT_VARIABLE} is set.")
        return authorization_header
    with _blaming(JWT_VARIABLE, "Use your token issuer's public key, or its shared secret."):
        return jwt_subject(key, audience)


def _check_seconds(option: str, seconds: float | None, most_days: int) -> None:
    if seconds is not None and not 0 < seconds <= most_days * 86400:
        raise UsageError(
            f"{option} must be above 0 and at most {most_days * 86400} seconds "
            f"({most_days} days), not {seconds:g}."
        )


@contextmanager
def _blaming(source: str, advice: str = "") -> Iterator[None]:
    """Turn a ValueError into a UsageError that names the option or variable at fault."""
    try:
        yield
    except ValueError as error:
        raise UsageError(f"{source}: {error}. {advice}".rstrip()) from None


def serve_until_stopped(
    host: str,
    port: int,
    database: Path,
    settings: Settings,
    account: Account,
    worker: WorkerConfig | None,
    ledger: Path | None,
) -> None:
    async def main(store: Store) -> None:
        listen = partial(serve, host=host, port=port, settings=settings, account=account)
        effects = _open_ledger(ledger)
        async with trio.open_nursery() as nursery:
            try:
                url = await nursery.start(partial(listen, store, ledger=effects))
            except OSError as error:
                raise UsageError(f"Cannot listen on {host} port {port}: {error}") from error
            greeting = f"Serving {url}/jobs from {database}. Ctrl-C stops it."
            print(f"{greeting}\nTry it in a browser: {url}/demo", flush=True)
            if worker:
                own_url = url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
                path = str(ledger) if ledger else None
                await keep_worker_running(
                    replace(worker, queue=store.queue_name(), server=own_url, ledger=path)
                )

    try:
        with closing(Store(database)) as store, suppress(KeyboardInterrupt):
            run_interruptibly(partial(main, store))
    except StoreError as error:
        raise UsageError(str(error)) from None


def _open_ledger(ledger: Path | None) -> Ledger:
    if ledger is None:
        return no_ledger
    try:
        (file := LedgerFile(ledger)).create()
    except ValueError:
        raise UsageError(f"--ledger: {ledger} holds something else. Name another file.") from None
    return file
