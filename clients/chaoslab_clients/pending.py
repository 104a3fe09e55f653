"""All that an app must save to carry on after it has been killed."""

import uuid
from dataclasses import dataclass, field
from random import Random

from chaoslab_clients.api import JobHandle, Submission
from chaoslab_clients.platform import Platform
from chaoslab_clients.safeguards import Safeguards


def new_key(random: Random) -> str:
    """An idempotency key."""
    return str(uuid.UUID(int=random.getrandbits(128), version=4))


def new_sender(random: Random) -> str:
    return f"{random.getrandbits(64):016x}"


@dataclass(slots=True)
class Conversation:
    """Where a two-way operation stands, in each direction."""

    sender: str  # the resume token
    cursor: str = ""
    received: int = 0  # of the person's messages, by the server
    waiting: list[str] = field(default_factory=list)  # those after that


@dataclass(slots=True)
class Pending:
    """An operation as it is stored, from its tap until nothing is left to do."""

    submission: Submission
    tapped_at: float  # by the wall clock
    key: str | None = None
    job: JobHandle | None = None
    conversation: Conversation | None = None
    not_before: float = 0.0  # by the wall clock: the end of the last `Retry-After`
    finished: bool = False  # the screen has shown an end

    @classmethod
    def new(cls, submission: Submission, safeguards: Safeguards, platform: Platform) -> "Pending":
        pending = cls(submission, platform.clock.wall_time())
        if safeguards.idempotency_key and safeguards.key_scope == "operation":
            pending.key = new_key(platform.random)
        if submission.two_way:
            pending.conversation = Conversation(new_sender(platform.random))
        return pending

    @property
    def done_with(self) -> bool:
        """Whether it can be forgotten. The last messages may be on their way after the end."""
        return self.finished and not (self.job and self.conversation and self.conversation.waiting)
