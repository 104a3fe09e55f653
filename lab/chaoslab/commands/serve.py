"""`chaoslab serve`."""

from contextlib import closing
from functools import partial
from pathlib import Path

import trio

from chaoslab.errors import UsageError
from chaoslab_server import Store, StoreError, serve


def serve_until_stopped(host: str, port: int, database: Path) -> None:
    async def main(store: Store) -> None:
        async with trio.open_nursery() as nursery:
            try:
                url = await nursery.start(partial(serve, store, host=host, port=port))
            except OSError as error:
                raise UsageError(f"Cannot listen on {host} port {port}: {error}") from error
            print(f"Serving {url}/jobs from {database}. Ctrl-C stops it.", flush=True)

    try:
        with closing(Store(database)) as store:
            trio.run(main, store)
    except* KeyboardInterrupt:
        pass
    except* (StoreError, UsageError) as group:
        raise UsageError(str(group.exceptions[0])) from None
