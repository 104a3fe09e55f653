"""The server's settings, and the checks on them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

from chaoslab_server.backends import BACKENDS
from chaoslab_server.default_backend import POOL
from chaoslab_server.saga import FIRST_RETRY_DELAY
from chaoslab_server.signatures import check_secret

ANY_ORIGIN = "*"
# Any scheme, since an app's web view has one of its own, such as capacitor://localhost.
ORIGIN = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*)://(?P<host>[a-z0-9._-]+|\[[0-9a-f:.]+\])"
    r"(?::(?P<port>[0-9]{1,5}))?/?"
)
_DEFAULT_PORTS = {"http": 80, "https": 443}


def read_origin(text: str) -> str:
    """An origin as a browser spells it. Raises ValueError for anything else."""
    if text == ANY_ORIGIN:
        return text
    parts = ORIGIN.fullmatch(text.lower())
    if parts is None or int(parts["port"] or 0) > 65535:
        raise ValueError(
            "An origin is a scheme, an ASCII host and perhaps a port, with no path, such as "
            f"https://app.example or http://localhost:3000, or * for all. {text[:100]!r} is not"
        )
    scheme, host, port = parts.groups()
    is_default = port is None or int(port) == _DEFAULT_PORTS.get(scheme)
    return f"{scheme}://{host}" if is_default else f"{scheme}://{host}:{int(port)}"


def check_operator_token(token: str) -> None:
    """Raise ValueError unless it is a usable token. The message never quotes it."""
    if not re.fullmatch(r"[!-~]{24,}", token):
        raise ValueError(
            "An operator token must be 24 or more visible ASCII characters, and this one is not"
        )


@dataclass(frozen=True)
class Settings:
    """All that can be tuned in the server. Times are in seconds."""

    heartbeat: float = 15
    long_poll_hold: float = 15
    key_lifetime: float = 86400
    body_timeout: float = 60
    max_body_bytes: int = 64 * 1024
    # The most events read from the log at once, and so the most that one reader holds in memory.
    batch_size: int = 256
    # How long a job's history outlasts its end, and a webhook its arrival.
    event_lifetime: float = 7 * 86400
    concurrency: int = 10_000
    attempts: int = 3
    # None is the step's own duration, and a minute more.
    attempt_timeout: float | None = None
    retry_delay: float = FIRST_RETRY_DELAY
    # For one job, from all senders together.
    max_messages: int = 10_000
    webhook_secret: str | None = field(default=None, repr=False)
    # How long an external job may go without a callback. Standard Webhooks retries for 76 hours.
    provider_timeout: float = 4 * 86400
    # A request that has it as its Operator-Token may set a providerId.
    operator_token: str | None = field(default=None, repr=False)
    # Whether a caller with no account may start jobs. None is only one on this machine.
    allow_anonymous: bool | None = None
    # What runs new jobs. Any but the pool signs with a secret that no provider has.
    backend: str = POOL
    worker_secret: str | None = field(default=None, repr=False)
    # Those whose pages may use the API, besides the server's own.
    allowed_origins: Sequence[str] = ()

    def __post_init__(self) -> None:
        for origin in self.allowed_origins:
            read_origin(origin)
        if self.operator_token is not None:
            check_operator_token(self.operator_token)
        for secret in (self.webhook_secret, self.worker_secret):
            if secret is not None:
                check_secret(secret)
        if self.backend not in BACKENDS:
            raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, not {self.backend!r}")
        if BACKENDS[self.backend].embedded != (self.worker_secret is None):
            raise ValueError("worker_secret must be set with a backend other than the pool, alone")
        for each in fields(self):
            value = getattr(self, each.name)
            is_number = each.type in (int, float) or (
                each.type == float | None and value is not None
            )
            if is_number and not value > 0:
                raise ValueError(f"{each.name} must be greater than 0, not {value!r}")


DEFAULT_SETTINGS = Settings()
