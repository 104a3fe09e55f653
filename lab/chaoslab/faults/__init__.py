"""The nine faults. A new one is a file here, a line in a table below, and a test."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

import trio

from chaoslab.device.device import Device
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
)
from chaoslab.faults.effect import Effect
from chaoslab.plan import PlannedFault
from chaoslab.recorder import Recorder
from chaoslab.scenario.model import Fault, FaultKind
from chaoslab.site import Site
from chaoslab_reports.history import FaultBegan, FaultEnded

Enactment = AbstractAsyncContextManager[Effect]

ON_DEVICE: dict[FaultKind, Callable[[Fault, Device], Enactment]] = {
    "network": network.enact,
    "nat-drop": nat_drop.enact,
    "handover": handover.enact,
    "offline": offline.enact,
    "lost-response": lost_response.enact,
    "suspend": suspend.enact,
    "kill": kill.enact,
}
ON_SITE: dict[FaultKind, Callable[[Fault, Site], Enactment]] = {
    "outage": outage.enact,
    "restart": restart.enact,
}


async def play_device_fault(planned: PlannedFault, device: Device, recorder: Recorder) -> None:
    fault = planned.fault
    if fault.after:
        await device.first[fault.after].wait()
        await trio.sleep(planned.at)
    else:
        await recorder.sleep_until(planned.at)
    await _hold(planned, ON_DEVICE[fault.kind](fault, device), device.index, recorder)


async def play_site_fault(planned: PlannedFault, site: Site, recorder: Recorder) -> None:
    await recorder.sleep_until(planned.at)
    await _hold(planned, ON_SITE[planned.fault.kind](planned.fault, site), None, recorder)


async def _hold(
    planned: PlannedFault, enactment: Enactment, device: int | None, recorder: Recorder
) -> None:
    """The history has the times at which the fault really took hold and let go."""
    due = recorder.now()
    async with enactment as effect:
        began = FaultBegan(
            at=recorder.now(),
            fault=planned.index,
            kind=planned.fault.kind,
            device=device,
            enacted_by=effect.enacted_by,
            lasts=effect.lasts,
            background=effect.background,
            cuts_off=effect.cuts_off,
        )
        recorder.add(began)
        if not effect.lasts:
            return
        if planned.lasts is not None:
            await recorder.sleep_until(due + planned.lasts)
        elif not effect.heals_itself:
            await trio.sleep_forever()
    recorder.add(FaultEnded(recorder.now(), planned.index, device))
