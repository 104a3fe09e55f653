"""The record of the server's own pool, which is `jobs/runners.py`."""

from chaoslab_server.backends.record import Backend
from chaoslab_server.default_backend import POOL

BACKEND = Backend(POOL, "Pool", queue_module=None, max_concurrency=1_000_000)
