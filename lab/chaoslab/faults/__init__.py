"""The faults. A new one is a file here, a line in a table below, and a test."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from chaoslab.faults import (
    handover,
    kill,
    lost_response,
    nat_drop,
    network,
    offline,
    outage,
    restart,
    suspend,
    worker_crash,
)
from chaoslab.faults.effect import Effect
from chaoslab.interfaces import Device, System
from chaoslab.network.impact import Impact
from chaoslab.scenario.model import Fault, FaultKind

Injection = AbstractAsyncContextManager[Effect]

ON_DEVICE: dict[FaultKind, Callable[[Fault, Device, Impact], Injection]] = {
    "network": network.inject,
    "nat-drop": nat_drop.inject,
    "handover": handover.inject,
    "offline": offline.inject,
    "lost-response": lost_response.inject,
    "suspend": suspend.inject,
    "kill": kill.inject,
}
ON_SYSTEM: dict[FaultKind, Callable[[Fault, System], Injection]] = {
    "outage": outage.inject,
    "restart": restart.inject,
    "worker-crash": worker_crash.inject,
}
