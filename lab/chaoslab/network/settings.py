"""The settings of a device's network: a scenario's [network] and [radio] tables."""

from dataclasses import dataclass
from typing import Annotated

from chaoslab.config import values
from chaoslab.config.quantities import write_bandwidth, write_share
from chaoslab.config.stacks import http_version
from chaoslab.config.times import write_time
from chaoslab.config.values import Flag, IntervalOrOff, Power, Share, Time, or_off
from chaoslab_clients.stacks import HttpVersion


@dataclass(frozen=True)
class Radio:
    """An LTE radio, by the figures in `lte.conf` of AT&T's ARO. Powers are in watts."""

    wake: Annotated[Time, "The time to wake from idle"] = 0.26
    wake_power: Annotated[Power, "The power while waking"] = 1.21
    transfer_power: Annotated[Power, "The power while packets flow"] = 1.2
    up_power: Annotated[Power, "Extra power per Mbit/s up"] = 0.438
    down_power: Annotated[Power, "Extra power per Mbit/s down"] = 0.052
    tail: Annotated[Time, "How long the radio stays up afterwards"] = 10.0
    tail_power: Annotated[Power, "The power during that tail"] = 1.06


@dataclass(frozen=True)
class Network:
    """The path between a device and the gateway, before any fault changes it.

    Bandwidth is in bits a second.
    """

    http: Annotated[
        HttpVersion, http_version, 'The protocol between device and gateway: `"1.1"` or `"2"`'
    ] = "1.1"
    rtt: Annotated[float, values.round_trip, "The round-trip time"] = 0.1
    loss: Annotated[Share, "The share of packets lost, each way"] = 0.0
    bandwidth: Annotated[float | None, or_off(values.bandwidth), "The bandwidth, each way"] = None
    nat_idle: Annotated[
        IntervalOrOff, "The NAT timeout, after which an idle connection is silently dropped"
    ] = None
    tls: Annotated[Flag, "Whether a new connection pays for a TLS handshake"] = True
    loss_burst: Annotated[
        IntervalOrOff, "Lose packets in bursts of this mean length, which fill `loss` of the time"
    ] = None


def describe_conditions(
    rtt: float | None, loss: float | None, loss_burst: float | None, bandwidth: float | None
) -> list[str]:
    """A phrase for each of a link's conditions that is given."""
    parts = []
    if rtt is not None:
        parts.append(f"{write_time(rtt)} round trip")
    if loss is not None:
        parts.append(f"{write_share(loss)} packet loss each way" if loss else "no packet loss")
    if loss_burst is not None:
        bursts = f"in bursts of {write_time(loss_burst)} on average"
        parts.append(bursts if loss else f"any loss comes {bursts}")
    if bandwidth is not None:
        parts.append(f"{write_bandwidth(bandwidth)} each way")
    return parts
