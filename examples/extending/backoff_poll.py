# Copy this file to clients/chaoslab_clients/transports/, and add
# "backoff_poll" to TRANSPORT_MODULES in the __init__.py there. polling.toml tries it.
"""Polling of the job's status, with a gap that doubles up to `poll_interval`."""

from chaoslab_clients.follower import Follower, Transport

FIRST_GAP_S = 0.5


async def follow(follower: Follower) -> None:
    """Returns once the job has ended. After a `Failure`, the follower backs off and calls again.

    Time comes only from `follower.clock`, and chance from `follower.platform.random`, so that a
    suspension stops it and a seed gives one history. On any route but "status", a transport must
    also get every event, and obey `watchdog` and `resume`.
    """
    gap = FIRST_GAP_S
    await follower.ask_status()
    while not follower.end:
        await follower.clock.sleep(min(gap, follower.safeguards.poll_interval))
        await follower.ask_status()
        gap *= 2


TRANSPORT = Transport(
    name="backoff-poll",
    words="polling that slows to every {poll_interval:g} s",
    meaning="Requests for the status, with a gap that doubles up to `poll_interval`",
    strategy="backoff-poll",
    follow=follow,
    route="status",
    polls=True,
)
