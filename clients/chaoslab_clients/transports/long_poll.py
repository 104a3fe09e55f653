"""Long polling: the server holds each request until it has news, and the app asks again."""

from chaoslab_clients.attempt import require_answer
from chaoslab_clients.follower import Follower


async def follow(follower: Follower) -> None:
    api = follower.api
    while not follower.end:
        with follower.attempt("poll", follower.strategy.watchdog):
            response = await follower.http.fetch(api.long_poll(follower.job, follower.cursor))
            for update in api.read_long_poll(require_answer(api, "poll", response)):
                follower.take(update)
        follower.backoff.reset()
