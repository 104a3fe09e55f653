"""`chaoslab serve`."""

import os
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from chaoslab.errors import UsageError
from chaoslab.interruptible import run_interruptibly
from chaoslab_server import Settings, Store, StoreError, serve
from chaoslab_server.backends.process import WorkerConfig, keep_worker_running
from chaoslab_server.ledger import Ledger, LedgerFile, no_ledger
from chaoslab_server.origins import read_origin

# Not an option, since any user of the machine can read a command line.
SECRET_VARIABLE = "CHAOSLAB_WEBHOOK_SECRET"
MAX_ATTEMPT_TIMEOUT = 30 * 86400


def settings_from(
    concurrency: int | None,
    attempts: int,
    attempt_timeout: float | None,
    worker: WorkerConfig | None,
    origins: list[str],
) -> Settings:
    if attempt_timeout is not None and not 0 < attempt_timeout <= MAX_ATTEMPT_TIMEOUT:
        raise UsageError(
            f"--attempt-timeout must be above 0 and at most {MAX_ATTEMPT_TIMEOUT} seconds "
            f"(30 days), not {attempt_timeout:g}."
        )
    try:
        origins = [read_origin(origin) for origin in origins]
    except ValueError as error:
        raise UsageError(f"--allow-origin: {error}.") from None
    try:
        return Settings(
            allowed_origins=origins,
            concurrency=concurrency or Settings.concurrency,
            attempts=attempts,
            attempt_timeout=attempt_timeout,
            webhook_secret=os.environ.get(SECRET_VARIABLE),
            backend=worker.backend if worker else "pool",
            worker_secret=worker.secret if worker else None,
        )
    except ValueError as error:
        raise UsageError(
            f"{SECRET_VARIABLE}: {error}. Use your provider's, make one with "
            '`echo "whsec_$(openssl rand -base64 32)"`, or unset it to take no webhooks.'
        ) from None


def serve_until_stopped(
    host: str,
    port: int,
    database: Path,
    settings: Settings,
    worker: WorkerConfig | None,
    ledger: Path | None,
) -> None:
    async def main(store: Store) -> None:
        listen = partial(
            serve, store, host=host, port=port, settings=settings, ledger=_open(ledger)
        )
        async with trio.open_nursery() as nursery:
            try:
                url = await nursery.start(listen)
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


def _open(ledger: Path | None) -> Ledger:
    if ledger is None:
        return no_ledger
    try:
        (file := LedgerFile(ledger)).create()
    except ValueError:
        raise UsageError(f"--ledger: {ledger} holds something else. Name another file.") from None
    return file
