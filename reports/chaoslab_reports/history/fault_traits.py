"""What the checker needs to know of a kind of fault. The lab stores it in each history."""

from collections.abc import Mapping
from typing import Literal

import msgspec

# Which operations a fault exposes, besides those that the lab saw it touch:
# - "waiting": those that were waiting when it struck, or were tapped while it lasted
# - "touched": no others
# - "refused": those that were waiting when it struck, or were refused while it lasted
# - "server": those whose job or request was under way, or that asked for what had been stored
ExposureRule = Literal["waiting", "touched", "refused", "server"]


class FaultTraits(msgspec.Struct, frozen=True):
    """How one kind of fault is judged. Histories from before traits rely on these defaults."""

    exposure: ExposureRule = "waiting"
    discards_answers: bool = False  # so results count them, even if there were none
    must_cut_step: bool = False  # or else the run is inconclusive
    if_idle: str = "met no unfinished operation"  # follows its name, if it exposed none


# The migration for histories from before traits were stored. It never changes or grows.
_BEFORE_TRAITS = {
    "lost-response": FaultTraits(
        "touched",
        discards_answers=True,
        if_idle="discarded no answer (with `answers = 1` and no `for`, it waits for one)",
    ),
    "network": FaultTraits(
        "touched", if_idle="was crossed by no packet of an unfinished operation"
    ),
    "outage": FaultTraits("refused"),
    "restart": FaultTraits("server"),
    "worker-crash": FaultTraits("server", must_cut_step=True),
}
_USUAL = FaultTraits()


def traits_of(kind: str, stored: Mapping[str, FaultTraits]) -> FaultTraits:
    """The traits that a history has for that kind, or those of the time before any had them."""
    return stored.get(kind) or _BEFORE_TRAITS.get(kind, _USUAL)
