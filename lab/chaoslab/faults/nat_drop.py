"""A NAT forgets the connections that are open."""

from dataclasses import dataclass
from random import Random
from typing import Annotated, Literal, Self

from chaoslab.config import values
from chaoslab.faults.record import (
    DEVICE,
    IN_FLIGHT,
    MID_JOB,
    FaultOptions,
    FaultType,
    Injected,
    Injection,
    Timing,
)
from chaoslab.interfaces import Device
from chaoslab.network.exposure import ExposureTracker
from chaoslab_reports.history.events import FaultTraits

Reply = Literal["none", "reset"]


@dataclass(frozen=True)
class NatDropOptions(FaultOptions):
    """What the NAT does with a packet of a connection that it has forgotten."""

    reply: Annotated[
        Reply,
        values.one_of(Reply),
        "With `reset`, the NAT answers the device's next packet with a reset, be it a request, "
        "a ping or a keep-alive. A device that only listens learns nothing, and the server never "
        "does",
    ] = "none"

    def details(self) -> list[str]:
        return ["next packet answered with a reset"] if self.reply == "reset" else []

    @classmethod
    def draw(cls, random: Random) -> Self:
        return cls("reset" if random.random() < 1 / 3 else "none")  # silence does more harm


async def inject(options: NatDropOptions, device: Device, exposure: ExposureTracker) -> Injection:
    route, resets = device.route, options.reply == "reset"
    await route.silence_connections(exposure, resets=resets)
    yield Injected(route.both_injectors if resets else route.injector)


FAULT = FaultType(
    name="nat-drop",
    summary="Every open connection goes dead, and neither end is told. New connections work",
    hits=DEVICE,
    options=NatDropOptions,
    inject=inject,
    traits=FaultTraits("waiting"),
    without_for="instant",
    timings=(
        Timing("submit", "The connection goes silent under the submit", IN_FLIGHT),
        # Any earlier, and the rest of the job would hide how long a stack takes to notice.
        Timing(
            "wait",
            "Connections go silent in the last 3 s of a 20 s job",
            {"after": "tap", "at": "17500ms..19500ms"},
            job="20s",
        ),
        Timing(
            "wait",
            "Connections go silent while the job runs, and the next packet draws a reset",
            MID_JOB | {"reply": "reset"},
            "reset",
        ),
    ),
)
