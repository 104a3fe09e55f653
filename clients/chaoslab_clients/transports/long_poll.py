"""Long polling: the server holds each request until it has news, and the app asks again."""

from chaoslab_clients.follower import Follower, Transport
from chaoslab_clients.requester import Failure

SHORTEST_HOLD_S = 3.0  # an empty answer that comes sooner may be a refusal, as a 204 can be
MOST_UNHELD = 3  # such answers in a row, before the app doubts the route
UNHELD_INTERVAL_S = 1.0


async def follow(follower: Follower) -> None:
    api, clock, requester = follower.api, follower.clock, follower.requester
    unheld = 0
    while not follower.end:
        await requester.obey_retry_after()
        began, cursor = clock.now(), follower.cursor
        with requester.attempt("poll", follower.safeguards.watchdog) as watchdog:
            response = await requester.fetch("poll", api.long_poll(follower.job, cursor))
            updates = api.read_long_poll(response)
            follower.heard(watchdog)
            for update in updates:
                follower.take(update)
        took = clock.now() - began
        empty = not follower.end and all(cursor and each.cursor == cursor for each in updates)
        unheld = unheld + 1 if empty and took < SHORTEST_HOLD_S else 0
        if unheld and follower.safeguards.checks_status:
            if unheld == MOST_UNHELD:
                raise Failure("not held")
            await clock.sleep(max(0.0, UNHELD_INTERVAL_S - took))


TRANSPORT = Transport(
    name="long-poll",
    words="long polling",
    meaning="The server holds each request until it has news",
    strategy="long-poll",
    follow=follow,
    route="poll",
)
