"""Plain polling of the job's status."""

from chaoslab_clients.attempt import Failure
from chaoslab_clients.follower import Follower


async def follow(follower: Follower) -> None:
    clock = follower.platform.clock
    while True:
        due = clock.now() + follower.strategy.poll_interval
        try:
            await follower.ask_status()
        except Failure as failure:
            # Without backoff, the timer ticks on whatever the answer was.
            if failure.final or follower.strategy.backoff != "fixed":
                await follower.pause_after(failure)
        if follower.end:
            return
        await clock.sleep(max(0.0, due - clock.now()))
        await follower.embargo.wait()
