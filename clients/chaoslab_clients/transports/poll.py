"""Plain polling of the job's status."""

from chaoslab_clients.follower import Follower, Transport
from chaoslab_clients.requester import Failure


async def follow(follower: Follower) -> None:
    clock = follower.clock
    while True:
        due = clock.now() + follower.safeguards.poll_interval
        try:
            await follower.ask_status()
        except Failure as failure:
            # Without backoff, the timer ticks on whatever the answer was.
            if failure.final or follower.safeguards.backoff != "fixed":
                await follower.pause_after(failure)
        if follower.end:
            return
        await clock.sleep(max(0.0, due - clock.now()))
        await follower.requester.obey_retry_after()


TRANSPORT = Transport(
    name="poll",
    words="polling every {poll_interval:g} s",
    meaning="A request for the status every `poll_interval`",
    strategy="poll",
    follow=follow,
    route="status",
    polls=True,
)
