"""One request, held until the job ends."""

from chaoslab_clients.follower import Transport
from chaoslab_clients.transports import poll

TRANSPORT = Transport(
    name="sync",
    words="one request, held until the job ends",
    meaning="The submit itself is held until the job ends",
    strategy="sync",
    holds_submit=True,
    # There is no job to follow, unless a look-up has found one.
    follow=poll.follow,
    route="status",
    polls=True,
)
