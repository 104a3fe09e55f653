"""Requests are served, but their answers are lost on the way back."""

from dataclasses import dataclass
from typing import Annotated

from chaoslab.config import limits, values
from chaoslab.faults.record import DEVICE, FaultOptions, FaultType, Injected, Injection, Timing
from chaoslab.interfaces import Device
from chaoslab.network.exposure import ExposureTracker
from chaoslab_reports.history.events import FaultTraits
from chaoslab_reports.wording import counted


@dataclass(frozen=True)
class LostResponseOptions(FaultOptions):
    """How many answers to lose."""

    answers: Annotated[
        int | None,
        values.count(1, limits.RETRIES),
        "It ends once it has discarded this many answers on a device, or when `for` is over. "
        "It lets redirects, refusals and errors through",
    ] = None

    def details(self) -> list[str]:
        return []  # `until` names the one key

    def until(self) -> str:
        return f"it has lost {counted(self.answers, 'answer')}" if self.answers else ""


async def inject(
    options: LostResponseOptions, device: Device, exposure: ExposureTracker
) -> Injection:
    # Never left to Toxiproxy, which would not say whether it had discarded anything.
    losing = device.route.link.path.losing_responses
    if options.answers:
        exposure.most_discarded = options.answers
    losing.append(exposure)
    # One that waits for its answers may wait for ever, and patience must not wait with it.
    yield Injected("link", cuts_off=not options.answers)
    losing.remove(exposure)


FAULT = FaultType(
    name="lost-response",
    summary="The server acts on each request, and the device gets a reset instead of the answer",
    hits=DEVICE,
    options=LostResponseOptions,
    inject=inject,
    traits=FaultTraits(
        "touched",
        discards_answers=True,
        if_idle="discarded no answer (with `answers = 1` and no `for`, it waits for one)",
    ),
    # Until every job has ended, since that is when `sync` is answered.
    timings=(
        Timing(
            "submit",
            "For the first 40 s, submits are served and their answers lost",
            {"for": "40s"},
        ),
    ),
)
