"""`chaoslab serve`."""

import os
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import trio

from chaoslab.errors import UsageError
from chaoslab.interruptible import run_interruptibly
from chaoslab_server import Settings, Store, StoreError, serve

# Not an option, since any user of the machine can read a command line.
SECRET_VARIABLE = "CHAOSLAB_WEBHOOK_SECRET"
MAX_ATTEMPT_TIMEOUT = 30 * 86400


def settings_from(concurrency: int, attempts: int, attempt_timeout: float | None) -> Settings:
    if attempt_timeout is not None and not 0 < attempt_timeout <= MAX_ATTEMPT_TIMEOUT:
        raise UsageError(
            f"--attempt-timeout must be above 0 and at most {MAX_ATTEMPT_TIMEOUT} seconds "
            f"(30 days), not {attempt_timeout:g}."
        )
    try:
        return Settings(
            concurrency=concurrency,
            attempts=attempts,
            attempt_timeout=attempt_timeout,
            webhook_secret=os.environ.get(SECRET_VARIABLE),
        )
    except ValueError as error:
        raise UsageError(
            f"{SECRET_VARIABLE}: {error}. Use your provider's, make one with "
            '`echo "whsec_$(openssl rand -base64 32)"`, or unset it to take no webhooks.'
        ) from None


def serve_until_stopped(host: str, port: int, database: Path, settings: Settings) -> None:
    try:
        store = Store(database)
    except StoreError as error:
        raise UsageError(str(error)) from None

    async def main() -> None:
        async with trio.open_nursery() as nursery:
            try:
                url = await nursery.start(
                    partial(serve, store, host=host, port=port, settings=settings)
                )
            except OSError as error:
                raise UsageError(f"Cannot listen on {host} port {port}: {error}") from error
            greeting = f"Serving {url}/jobs from {database}. Ctrl-C stops it."
            print(f"{greeting}\nTry it in a browser: {url}/demo", flush=True)

    with closing(store), suppress(KeyboardInterrupt):
        run_interruptibly(main)
