"""`chaoslab serve`."""

from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import trio

from chaoslab.errors import UsageError
from chaoslab.interruptible import run_interruptibly
from chaoslab_server import Store, StoreError, serve


def serve_until_stopped(host: str, port: int, database: Path) -> None:
    try:
        store = Store(database)
    except StoreError as error:
        raise UsageError(str(error)) from None

    async def main() -> None:
        async with trio.open_nursery() as nursery:
            try:
                url = await nursery.start(partial(serve, store, host=host, port=port))
            except OSError as error:
                raise UsageError(f"Cannot listen on {host} port {port}: {error}") from error
            print(f"Serving {url}/jobs from {database}. Ctrl-C stops it.", flush=True)

    with closing(store), suppress(KeyboardInterrupt):
        run_interruptibly(main)
