"""What can be tuned."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from chaoslab_server.http.origins import read_origin
from chaoslab_server.jobs.model import Backend
from chaoslab_server.signatures import check_secret

MAX_RETRY_DELAY = 60


def check_operator_token(token: str) -> None:
    """Raises ValueError, with a message that never quotes the token."""
    if not re.fullmatch(r"[!-~]{24,}", token):
        raise ValueError(
            "An operator token must be 24 or more visible ASCII characters, and this one is not"
        )


@dataclass(frozen=True)
class Settings:
    """Times are in seconds."""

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
    retry_delay: float = 1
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
    backend: Backend = "pool"
    worker_secret: str | None = field(default=None, repr=False)
    # Those whose pages may use the API, besides the server's own.
    allowed_origins: Sequence[str] = ()

    def __post_init__(self) -> None:
        numbers = asdict(self)
        for origin in numbers.pop("allowed_origins"):
            read_origin(origin)
        del numbers["allow_anonymous"]
        if (token := numbers.pop("operator_token")) is not None:
            check_operator_token(token)
        for name in ("webhook_secret", "worker_secret"):
            if (secret := numbers.pop(name)) is not None:
                check_secret(secret)
        if (numbers.pop("backend") == "pool") != (self.worker_secret is None):
            raise ValueError("worker_secret must be set with a backend other than the pool, alone")
        if self.attempt_timeout is None:
            del numbers["attempt_timeout"]
        for name, value in numbers.items():
            if not value > 0:
                raise ValueError(f"{name} must be greater than 0, not {value!r}")

    def delay_after(self, failures: int) -> float:
        """Doubles up to the cap. A first delay beyond the cap stays as it is."""
        doubled = self.retry_delay * 2.0 ** min(failures - 1, 64)
        return max(self.retry_delay, min(doubled, MAX_RETRY_DELAY))


DEFAULT_SETTINGS = Settings()
