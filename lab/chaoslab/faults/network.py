"""A poor link: another round trip, loss or bandwidth for a while."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Annotated, Self

from chaoslab.config import values
from chaoslab.config.errors import listed
from chaoslab.faults.record import (
    DEVICE,
    MID_JOB,
    FaultOptions,
    FaultType,
    Injected,
    Injection,
    Timing,
    log_uniform,
    plainer_times,
)
from chaoslab.interfaces import Device
from chaoslab.network.exposure import ExposureTracker
from chaoslab.network.settings import describe_conditions
from chaoslab_reports.history.events import FaultTraits

_ROUND_LOSSES = (1.0, 0.5)


@dataclass(frozen=True)
class NetworkOptions(FaultOptions):
    """The conditions of [network] that change. None leaves one as it is."""

    rtt: Annotated[float | None, values.round_trip, "The round-trip time"] = None
    loss: Annotated[float | None, values.share, "Share of packets lost, each way"] = None
    loss_burst: Annotated[float | None, values.interval, "The mean length of a burst of loss"] = (
        None
    )
    bandwidth: Annotated[float | None, values.bandwidth, "Bandwidth, each way"] = None

    def link_changes(self) -> dict[str, float]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def problem(self) -> str:
        return "" if self.link_changes() else f"needs at least one of {listed(list(vars(self)))}"

    def details(self) -> list[str]:
        return describe_conditions(self.rtt, self.loss, self.loss_burst, self.bandwidth)

    @classmethod
    def draw(cls, random: Random) -> Self:
        drawn = {
            "rtt": log_uniform(random, 0.2, 12),
            "loss": random.randint(1, 20) / 20,
            "bandwidth": 1000.0 * round(log_uniform(random, 2, 500)),
        }
        return cls(**dict(random.sample(list(drawn.items()), random.randint(1, 2))))

    def plainer(self) -> Iterator[Self]:
        if len(changes := self.link_changes()) > 1:
            yield from (replace(self, **{key: None}) for key in changes)
        if self.rtt:
            yield from (
                replace(self, rtt=time) for time in plainer_times(self.rtt) if 0 < time <= 10
            )
        if self.loss and self.loss not in _ROUND_LOSSES:
            yield from (replace(self, loss=loss) for loss in _ROUND_LOSSES)


async def inject(options: NetworkOptions, device: Device, exposure: ExposureTracker) -> Injection:
    changes = options.link_changes()
    device.route.link.path.changed_by.append(exposure)
    await device.route.change(changes)
    parts = {device.route.injector if name == "rtt" else "link" for name in changes}
    yield Injected(" and ".join(sorted(parts)), cuts_off=options.loss == 1)
    device.route.link.path.changed_by.remove(exposure)
    await device.route.change_back(changes)


FAULT = FaultType(
    name="network",
    summary="The network gets worse. It needs at least one of these keys",
    hits=DEVICE,
    options=NetworkOptions,
    inject=inject,
    traits=FaultTraits("touched", if_idle="was crossed by no packet of an unfinished operation"),
    timings=(
        Timing(
            "submit",
            "Round trips take 3.5 s for the first 15 s, so a submit's answer takes over 10 s",
            {"for": "15s", "rtt": "3.5s"},
        ),
        Timing(
            "end",
            "45% of packets are lost for a minute, in which the job ends",
            MID_JOB | {"for": "60s", "loss": "45%"},
        ),
    ),
)
