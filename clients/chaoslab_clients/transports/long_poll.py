"""Long polling: the server holds each request until it has news, and the app asks again."""

from chaoslab_clients.attempt import Failure, require_answer
from chaoslab_clients.follower import Follower

SHORTEST_HOLD_S = 3.0  # an empty answer that comes sooner may be a refusal, as a 204 can be
MOST_UNHELD = 3  # such answers in a row, before the app doubts the route
UNHELD_INTERVAL_S = 1.0


async def follow(follower: Follower) -> None:
    api, clock = follower.api, follower.platform.clock
    unheld = 0
    while not follower.end:
        await follower.embargo.wait()
        began, cursor = clock.now(), follower.cursor
        with follower.attempt("poll", follower.strategy.watchdog) as watchdog:
            response = await follower.http.fetch(api.long_poll(follower.job, cursor))
            updates = api.read_long_poll(require_answer(api, "poll", response))
            follower.heard(watchdog)
            for update in updates:
                follower.take(update)
        took = clock.now() - began
        empty = not follower.end and all(cursor and each.cursor == cursor for each in updates)
        unheld = unheld + 1 if empty and took < SHORTEST_HOLD_S else 0
        if unheld and follower.strategy.checks_status:
            if unheld == MOST_UNHELD:
                raise Failure("not held")
            await clock.sleep(max(0.0, UNHELD_INTERVAL_S - took))
