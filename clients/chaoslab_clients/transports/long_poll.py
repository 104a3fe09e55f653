"""Long polling: the server holds each request until it has news, and the app asks again."""

from chaoslab_clients import api
from chaoslab_clients.attempt import require_success
from chaoslab_clients.follower import Follower


async def follow(follower: Follower) -> None:
    while not follower.end:
        with follower.attempt("poll", follower.strategy.watchdog):
            request = api.long_poll(follower.job, follower.cursor)
            for update in api.read_long_poll(require_success(await follower.http.fetch(request))):
                follower.take(update)
        follower.backoff.reset()
