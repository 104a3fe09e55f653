"""`chaoslab serve --workers`: all that is settled before the database is opened."""

import os
from urllib.parse import urlsplit

from chaoslab.engines.live.cluster.layout import read_address
from chaoslab.errors import UsageError
from chaoslab.systems.reference.backends.needs import require
from chaoslab_server.backends import process
from chaoslab_server.backends.process import WorkerConfig
from chaoslab_server.jobs.model import Backend
from chaoslab_server.signatures import new_secret

REDIS_VARIABLE = "CHAOSLAB_REDIS_URL"
_TEMPORAL_PORT = 7233


def read_backend(
    backend: Backend,
    redis: str | None,
    temporal: str | None,
    namespace: str | None,
    timeout: float | None,
    concurrency: int | None,
) -> WorkerConfig | None:
    """None for the pool. The queue and the server's URL are filled in once they are known."""
    for option, value, owners in (
        ("--redis", redis, ["bullmq"]),
        ("--temporal", temporal, ["temporal"]),
        ("--namespace", namespace, ["temporal"]),
        ("--worker-timeout", timeout, ["bullmq", "temporal"]),
    ):
        if value is not None and backend not in owners:
            raise UsageError(f"{option} has no effect without --workers {' or '.join(owners)}.")
    if backend == "pool":
        return None
    require(backend, private=False)
    timeout = process.DEFAULT_TIMEOUT if timeout is None else timeout
    if not process.MIN_TIMEOUT <= timeout <= process.MAX_TIMEOUT:
        raise UsageError(
            f"--worker-timeout must be from {process.MIN_TIMEOUT:g} to {process.MAX_TIMEOUT:g} "
            f"seconds, not {timeout:g}."
        )
    if (concurrency := concurrency or process.DEFAULT_CONCURRENCY) > process.MAX_CONCURRENCY:
        raise UsageError(
            f"--concurrency may be at most {process.MAX_CONCURRENCY:,} on {backend}, "
            f"not {concurrency:,}."
        )
    address = _redis_url(redis) if backend == "bullmq" else _temporal_address(temporal)
    return WorkerConfig(
        backend, address, "", "", new_secret(), concurrency, timeout, namespace or "default"
    )


def _redis_url(typed: str | None) -> str:
    """No message quotes it, since it may hold a password."""
    from redis.asyncio.connection import ConnectionPool, parse_url

    expected = f"--redis, or {REDIS_VARIABLE}, with a URL such as redis://127.0.0.1:6379/0"
    if not (url := (typed or os.environ.get(REDIS_VARIABLE, "")).strip()):
        raise UsageError(f"--workers bullmq needs {expected}.")
    url = url if "://" in url else f"redis://{url}"
    try:
        parts = parse_url(url)
        # This checks the options, and does not connect.
        ConnectionPool.from_url(url).make_connection()  # type: ignore[no-untyped-call]
    except (ValueError, TypeError):
        parts = {}
    # The library would take no host for localhost, and a stray path for database 0.
    stray_path = urlsplit(url).path.strip("/") if "host" in parts and "db" not in parts else ""
    place = parts.get("host") or parts.get("path")
    if not place or place.isdecimal() or stray_path:
        raise UsageError(
            f"That is not a Redis URL. Give {expected}, and percent-encode a password in it."
        )
    return url


def _temporal_address(typed: str | None) -> str:
    if not typed:
        raise UsageError("--workers temporal needs --temporal, such as --temporal 127.0.0.1:7233.")
    return str(read_address(typed, _TEMPORAL_PORT, "--temporal"))
