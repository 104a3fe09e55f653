"""The record of BullMQ, on Redis."""

import secrets
from urllib.parse import urlsplit

from chaoslab_server.backends.record import Backend, Launch, ServeOption, ServerProgram

_VARIABLE = "CHAOSLAB_REDIS_URL"
_EXAMPLE = "redis://127.0.0.1:6379/0"


def _read_url(url: str) -> str:
    from redis.asyncio.connection import ConnectionPool, parse_url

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
        raise ValueError(
            f"That is not a Redis URL. Give --redis, or {_VARIABLE}, with a URL such as "
            f"{_EXAMPLE}, and percent-encode a password in it."
        )
    return url


def _launch(host: str, port: int) -> Launch:
    # In a file and a variable, since any user of the machine can read a command line.
    password = secrets.token_hex(16)
    config = f"bind {host}\nport {port}\nrequirepass {password}\n"
    return Launch(
        ["redis.conf"],
        files={"redis.conf": config + 'appendonly yes\nappendfsync always\nsave ""\n'},
        environment={_VARIABLE: f"redis://:{password}@{host}:{port}"},
    )


BACKEND = Backend(
    "bullmq",
    "BullMQ",
    queue_module="bullmq_queue",
    extra="bullmq",
    modules=("bullmq",),
    options=(
        ServeOption(
            "redis",
            "URL",
            f"its Redis. Put a URL with a password in {_VARIABLE}.",
            example=_EXAMPLE,
            variable=_VARIABLE,
            read=_read_url,
        ),
    ),
    program=ServerProgram(
        "Redis",
        "redis-server",
        install="`sudo apt-get install redis-server` or `brew install redis`",
        version_pattern=r"v=(\S+)",
        launch=_launch,
    ),
    max_concurrency=1000,  # its Python worker asks Redis once for each free place when it wakes
)
