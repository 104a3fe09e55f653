"""What a fault says of itself once it has taken hold."""

from dataclasses import dataclass

BY_HAND = "person"  # enacts what the lab cannot do to an app that it only watches


@dataclass(frozen=True)
class Effect:
    enacted_by: str
    lasts: bool = True
    heals_itself: bool = False  # without `for` it is over at once, not at the end of the run
    background: bool = False
    cuts_off: bool = False
    kills_worker: bool = False
