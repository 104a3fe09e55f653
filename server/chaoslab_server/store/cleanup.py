"""Clears old keys, events, messages and webhooks away."""

import logging
import sqlite3
from collections.abc import Callable

import trio

from chaoslab_server.settings import Settings
from chaoslab_server.store.store import Store

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 3600
# A batch blocks the event loop, so it is kept to a few milliseconds.
BATCH_ROWS = 500


async def sweep_periodically(store: Store, settings: Settings, now: Callable[[], float]) -> None:
    """The first sweep is at once, or a server that is often restarted would never have one."""
    while True:
        try:
            more = True
            while more:
                await trio.lowlevel.checkpoint()
                more = store.expiry.clear_batch(
                    now=now(), lifetime=settings.event_lifetime, rows=BATCH_ROWS
                )
        except sqlite3.OperationalError as error:
            logger.error("Cannot clear old records until the next sweep: %s", error)
        await trio.sleep(SWEEP_SECONDS)
