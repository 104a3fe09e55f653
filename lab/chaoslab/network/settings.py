"""The settings of a device's network: a scenario's [network] and [radio] tables."""

from dataclasses import dataclass
from typing import Annotated

from chaoslab.config import values
from chaoslab.config.values import Flag, IntervalOrOff, Power, Share, Time, or_off


@dataclass(frozen=True)
class Radio:
    """An LTE radio, by the figures in `lte.conf` of AT&T's ARO. Powers are in watts."""

    wake: Time = 0.26
    wake_power: Power = 1.21
    transfer_power: Power = 1.2
    up_power: Power = 0.438  # on top, for each Mbit/s
    down_power: Power = 0.052
    tail: Time = 10.0
    tail_power: Power = 1.06


@dataclass(frozen=True)
class Network:
    """The path between a device and the gateway, before any fault changes it."""

    rtt: Annotated[float, values.round_trip] = 0.1
    loss: Share = 0.0
    # Bits a second, each way.
    bandwidth: Annotated[float | None, or_off(values.bandwidth)] = None
    nat_idle: IntervalOrOff = None
    tls: Flag = True
    loss_burst: IntervalOrOff = None  # the mean length of a spell in which every packet is lost
