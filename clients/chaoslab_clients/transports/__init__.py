"""Each transport follows a job until it ends, or raises a Failure for the caller to retry."""

from collections.abc import Awaitable, Callable

from chaoslab_clients.follower import Follower
from chaoslab_clients.strategy import Transport
from chaoslab_clients.transports import long_poll, on_return, poll, sse, websocket

# `sync` is not here: its submit is all that there is to it.
FOLLOW: dict[Transport, Callable[[Follower], Awaitable[None]]] = {
    "sse": sse.follow,
    "long-poll": long_poll.follow,
    "websocket": websocket.follow,
    "poll": poll.follow,
    "on-return": on_return.follow,
}
