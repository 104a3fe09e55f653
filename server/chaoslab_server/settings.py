"""What can be tuned."""

from dataclasses import asdict, dataclass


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

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not value > 0:
                raise ValueError(f"{name} must be greater than 0, not {value!r}")


DEFAULT_SETTINGS = Settings()
