"""Follows a job to its end, by its stream where that works and by its status where it does not."""

from chaoslab_clients.attempt import Failure
from chaoslab_clients.follower import Follower
from chaoslab_clients.transports import FOLLOW


async def follow_to_end(follower: Follower, *, came_back: bool = False) -> None:
    """Returns once `follower.end` is set. Raises the Failure at which the app gives up.

    A status request takes the place of the next try at a failed stream, after the same pause, so
    an outage sees no more requests for it.
    """
    strategy = follower.strategy
    streams = follower.transport != "poll"
    reconcile = streams and came_back and strategy.reconcile
    check = False
    while follower.end is None:
        await follower.embargo.wait()
        try:
            if reconcile:
                await follower.ask_status()
            elif check:
                await follower.check_status()
            else:
                await FOLLOW[follower.transport](follower)
            reconcile = check = False
        except Failure as failure:
            if reconcile or check or follower.transport == "poll":
                check = False
                await follower.pause_after(failure)
                continue
            if follower.on_trial:
                follower.fall_back(failure)
            elif strategy.checks_status:
                check = follower.doubts_stream(failure)
                await follower.pause(failure)
            else:
                await follower.pause_after(failure)
