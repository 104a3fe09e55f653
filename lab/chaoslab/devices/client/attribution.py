"""Works out which of a device's operations each request is for, from the request alone."""

import math
import re
from dataclasses import dataclass, field

from chaoslab.target_file.matcher import has_word
from chaoslab_clients.api import JobHandle


@dataclass(eq=False)
class KnownOperation:
    """An operation that has been tapped, and what has been seen of it in every life of the app."""

    id: str
    name: str  # as the client knows it
    tapped_at: float
    jobs: dict[str, JobHandle] = field(default_factory=dict)  # that answers to its submits named
    shown_job: str | None = None
    unsent_tap: bool = True  # no submit has followed its last tap
    submitted: bool = False
    ended_at: float = math.inf  # on the screen

    def is_named_in(self, text: str) -> bool:
        # A key may be made from it, as in "order-d0-1-try2".
        pattern = rf"(?<![0-9A-Za-z]){re.escape(self.name)}(?![0-9A-Za-z])"
        return self.name in text and bool(re.search(pattern, text))


@dataclass(eq=False)
class Claim:
    """The submits that share a key, and the operation that they are taken to be for."""

    operation: KnownOperation
    certain: bool
    key: int | None = None  # its number, from 1
    jobs: set[str] = field(default_factory=set)  # that they were answered with


class Attribution:
    """One device's operations."""

    def __init__(self) -> None:
        self.operations: dict[str, KnownOperation] = {}  # by name, the oldest first
        self.wrote_elsewhere = False  # a request that may have made a job was on no known route
        self._waiting: dict[KnownOperation, None] = {}  # a set that keeps its order
        self._by_key: dict[str, Claim] = {}
        self._guesses: list[Claim] = []

    @property
    def waiting(self) -> list[KnownOperation]:
        """Those with no end on the screen, or if there is none, the last that was tapped."""
        return list(self._waiting) or [*self.operations.values()][-1:]

    def waiting_at(self, at: float) -> list[KnownOperation]:
        """As `waiting` was then, or else the first that was tapped afterwards."""
        every = list(self.operations.values())
        tapped = [each for each in every if each.tapped_at <= at]
        return [each for each in tapped if at < each.ended_at] or tapped[-1:] or every[:1]

    @property
    def is_in_doubt(self) -> bool:
        """Whether it had to guess at a submit's operation, and the screen never bore that out."""
        return bool(self._guesses)

    @property
    def may_miss_submits(self) -> bool:
        """Whether the client may be making its jobs by a route that the lab does not know."""
        return self.wrote_elsewhere and not any(o.submitted for o in self.operations.values())

    def tapped(self, operation: str, name: str, at: float) -> None:
        known = self.operations.setdefault(name, KnownOperation(operation, name, at))
        known.unsent_tap = True
        self._waiting[known] = None

    def shown(self, operation: KnownOperation, job: str | None) -> None:
        operation.shown_job = job or operation.shown_job
        self._guesses = [
            g for g in self._guesses if not (g.operation is operation and job in g.jobs)
        ]

    def ended(self, operation: KnownOperation, at: float) -> None:
        operation.ended_at = min(operation.ended_at, at)
        self._waiting.pop(operation, None)

    def of_submit(self, text: str, key: str | None) -> Claim | None:
        """Whose a submit is: by its name, else by its key, else by which operations lack a job.

        None if nothing has been tapped.
        """
        named = [each for each in self.operations.values() if each.is_named_in(text)]
        earlier = self._by_key.get(key) if key else None
        if len(named) == 1:
            claim = Claim(named[0], certain=True)
        elif earlier:
            claim = earlier
        elif waiting := self.waiting:
            likely = [each for each in waiting if each.unsent_tap or not each.jobs] or waiting
            claim = Claim(min(likely, key=lambda each: not each.unsent_tap), len(likely) == 1)
            self._guesses += [claim] * (not claim.certain)
        else:
            return None
        if key:
            claim.key = earlier.key if earlier else len(self._by_key) + 1
            self._by_key[key] = claim
        claim.operation.submitted, claim.operation.unsent_tap = True, False
        return claim

    def of_question(self, text: str) -> tuple[KnownOperation | None, str | None]:
        """The operation and the job that another request names, or else the likeliest operation."""
        for operation in reversed(self.operations.values()):
            for job, handle in operation.jobs.items():
                paths = ("/" + link.split("/", 3)[-1] for link in handle.links.values())
                if has_word(text, job) or any(has_word(text, path) for path in paths):
                    return operation, job
        for operation in reversed(self.operations.values()):
            if operation.shown_job and has_word(text, operation.shown_job):
                return operation, operation.shown_job
            if operation.is_named_in(text):
                return operation, None
        return next(iter(self.waiting), None), None
