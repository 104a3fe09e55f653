"""A strategy is a transport plus safeguards."""

from dataclasses import dataclass, replace
from typing import Literal

Transport = Literal["sse", "long-poll", "websocket", "poll", "sync", "on-return"]
KeyScope = Literal["operation", "request"]
BackoffKind = Literal["full-jitter", "mean-of-jitter", "exponential", "fixed"]


@dataclass(frozen=True)
class Strategy:
    """Times are in seconds. The defaults have every safeguard on."""

    transport: Transport = "sse"
    idempotency_key: bool = True
    key_scope: KeyScope = "operation"
    lookup_after: float | None = 3600.0  # a submit this old first asks whether it made a job
    retries: int | None = None  # of the submit; None keeps trying
    request_timeout: float | None = None  # None is 10 s, or 60 s for a `sync` submit
    backoff: BackoffKind = "full-jitter"
    watchdog: float | None = 35.0
    resume: bool = True
    reconcile: bool = True
    status_fallback: bool = True  # reconcile also when a stream fails, not only on coming back
    persist: bool = True
    poll_interval: float = 5.0
    fallback: Transport | None = None
    fallback_after: float = 5.0  # silence on a new stream that counts as "does not get through"
    browser_reconnect: bool = False  # on the web, leave reconnecting to EventSource

    @property
    def checks_status(self) -> bool:
        """Whether a failed stream leads to the status route, and a 404 there is given time."""
        return self.reconcile and self.status_fallback

    @property
    def short_timeout(self) -> float:
        """How long to wait for a request that the server does not hold open."""
        return self.request_timeout or 10.0

    @property
    def submit_timeout(self) -> float:
        return (self.request_timeout or 60.0) if self.transport == "sync" else self.short_timeout


_NAIVE = Strategy(
    idempotency_key=False,
    lookup_after=None,
    backoff="fixed",
    watchdog=None,
    reconcile=False,
    status_fallback=False,
    persist=False,
    browser_reconnect=True,
)

BUILT_IN: dict[str, Strategy] = {
    "default": Strategy(),
    "long-poll": Strategy(transport="long-poll"),
    "websocket": Strategy(transport="websocket"),
    "poll": Strategy(transport="poll"),
    "sync": Strategy(transport="sync"),
    "adaptive": Strategy(fallback="long-poll"),
    "as-advised": Strategy(
        watchdog=None, lookup_after=None, status_fallback=False, browser_reconnect=True
    ),
    "naive": _NAIVE,
    "naive-poll": replace(_NAIVE, transport="poll", poll_interval=1.0, browser_reconnect=False),
}


def describe(strategy: Strategy) -> str:
    """The transport, and how the strategy differs from having every safeguard on."""
    names = {
        "sse": "SSE",
        "long-poll": "long polling",
        "websocket": "WebSocket",
        "poll": f"polling every {strategy.poll_interval:g} s",
        "sync": "one request, held until the job ends",
        "on-return": "no subscription, and one GET on coming back",
    }
    safeguards = {
        "idempotency key": strategy.idempotency_key,
        "watchdog": strategy.watchdog is not None,
        "resume": strategy.resume,
        "reconcile": strategy.reconcile,
        "status fallback": strategy.status_fallback or not strategy.reconcile,  # said once
        "persist": strategy.persist,
        "look-up": strategy.lookup_after is not None,
    }
    missing = [name for name, on in safeguards.items() if not on]
    parts = [
        names[strategy.transport],
        ", ".join(f"no {name}" for name in missing) if missing else "every safeguard on",
    ]
    if strategy.watchdog not in (None, Strategy.watchdog):
        parts.append(f"watchdog after {strategy.watchdog:g} s")
    if strategy.idempotency_key and strategy.key_scope == "request":
        parts.append("a new key for each request")
    if strategy.lookup_after not in (None, Strategy.lookup_after):
        parts.append(f"look-up after {strategy.lookup_after:g} s")
    if strategy.retries is not None:
        parts.append(f"retries: {strategy.retries}")
    if strategy.request_timeout is not None:
        parts.append(f"requests time out after {strategy.request_timeout:g} s")
    if strategy.backoff != "full-jitter":
        parts.append(f"{strategy.backoff} backoff")
    if strategy.fallback:
        parts.append(f"falls back to {names[strategy.fallback]}")
    if strategy.browser_reconnect and strategy.transport == "sse":
        parts.append("on the web, EventSource does the reconnecting")
    return "; ".join(parts)
