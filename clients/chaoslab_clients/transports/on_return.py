"""No subscription at all. The app learns of the end only by reconciling when it comes back."""

import math

from chaoslab_clients.follower import Follower


async def follow(follower: Follower) -> None:
    await follower.platform.clock.sleep(math.inf)
