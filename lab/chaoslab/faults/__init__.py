"""The faults. A new one is a file here, a line in a table below, and a test."""

import math
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack

from chaoslab.devices.simulated import Device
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
from chaoslab.network.impact import Exchange, Impact
from chaoslab.plan.timeline import PlannedFault
from chaoslab.runtime.ordering import Step, Turns
from chaoslab.runtime.recorder import Recorder
from chaoslab.scenario.model import Fault, FaultKind
from chaoslab.systems.site import Site
from chaoslab_reports.history.events import AnswerDiscarded, Exposed, FaultBegan, FaultEnded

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
ON_SITE: dict[FaultKind, Callable[[Fault, Site], Injection]] = {
    "outage": outage.inject,
    "restart": restart.inject,
    "worker-crash": worker_crash.inject,
}


async def play_device_fault(planned: PlannedFault, device: Device, recorder: Recorder) -> None:
    fault = planned.fault
    since = await device.first[fault.after].wait() if fault.after else 0.0

    def exposed(exchange: Exchange) -> None:
        recorder.add(Exposed(recorder.now(), planned.index, exchange.operation))

    def discarded(exchange: Exchange | None) -> None:
        if exchange:
            at = recorder.now()
            recorder.add(AnswerDiscarded(at, planned.index, exchange.operation, exchange.route))

    impact = Impact(exposed, discarded)
    injection = ON_DEVICE[fault.kind](fault, device, impact)
    await hold(planned, since, injection, impact, device.index, device.turns, recorder)


async def play_site_fault(planned: PlannedFault, site: Site, recorder: Recorder) -> None:
    injection = ON_SITE[planned.fault.kind](planned.fault, site)
    await hold(planned, 0.0, injection, Impact(), None, site.turns, recorder)


async def hold(
    planned: PlannedFault,
    since: float,
    injection: Injection,
    impact: Impact,
    device: int | None,
    turns: Turns,
    recorder: Recorder,
) -> None:
    """The history has the times at which the fault really took hold and let go."""
    due = since + planned.at
    with turns.booked(due, Step.FAULT_BEGINS, planned.index) as beginning, ExitStack() as ending:
        await turns.wait(beginning, recorder)
        async with injection as effect:
            began = FaultBegan(
                at=recorder.now(),
                fault=planned.index,
                kind=planned.fault.kind,
                device=device,
                enacted_by=effect.enacted_by,
                lasts=effect.lasts,
                background=effect.background,
                cuts_off=effect.cuts_off,
                kills_worker=effect.kills_worker,
            )
            recorder.add(began)
            recorder.note_lateness(due)
            if not effect.lasts:
                return
            lasts = planned.lasts
            if lasts is None:
                lasts = 0.0 if effect.heals_itself else math.inf
            end = ending.enter_context(turns.booked(due + lasts, Step.FAULT_ENDS, planned.index))
            turns.give_up(beginning)
            with impact.lasting:
                await turns.wait(end, recorder)
        recorder.add(FaultEnded(recorder.now(), planned.index, device))
        recorder.note_lateness(due + lasts)
