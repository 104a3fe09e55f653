"""No subscription at all. The app learns of the end only by reconciling when it comes back."""

import math

from chaoslab_clients.follower import Follower, Transport


async def follow(follower: Follower) -> None:
    await follower.clock.sleep(math.inf)


TRANSPORT = Transport(
    name="on-return",
    words="no subscription, and one GET on coming back",
    meaning="No subscription: only `reconcile` learns the end",
    strategy=None,
    follow=follow,
    route="status",
)
