"""Plays cases at once on the wall clock, each with a link, a gateway and a server of its own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import trio

from chaoslab.engines.wiring import Wiring
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.sockets import LOOPBACK, listen
from chaoslab.systems.reference.system import ReferenceSystem
from chaoslab_reports.history.events import Event
from tools.validate.clients.cases import Case
from tools.validate.clients.real_device import RealDevice
from tools.validate.clients.runtimes import Runtimes, hosted_runtimes

_PREPARING_S = 90
_STAGGER_S = 0.3  # between the cases' starts, so that their taps do not queue for the CPU
_TICK_S = 0.1
_BLANK_PAGE = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nConnection: close\r\n\r\n"
    b'<!doctype html><link rel="icon" href="data:,"><body>'
)


@dataclass(frozen=True)
class RealRun:
    histories: list[list[Event]]
    versions: dict[str, str]
    lag_s: float  # the latest that a timer fired, in the lab or in a client


class _Stage:
    def __init__(self, case: Case, number: int, runtimes: Runtimes) -> None:
        self._began = 0.0
        self._loading: list[trio.CancelScope] = []
        self._wiring = Wiring(case.spec, Scheduler(self._now), Recorder(self._now))
        self._order = partial(runtimes.order, number)
        self.history: list[Event] = []

    def _now(self) -> float:
        return trio.current_time() - self._began

    async def stand_by(self, listener: trio.SocketListener, task_status: trio.TaskStatus) -> None:
        wiring = self._wiring
        async with trio.open_nursery() as self._nursery:
            system = ReferenceSystem(wiring.spec, wiring.scheduler, wiring.recorder)
            await wiring.start_system(system, self._nursery)
            self.device = RealDevice(wiring.route(0), wiring.recorder, self._order)
            wiring.devices.append(self.device)
            self._nursery.start_soon(trio.serve_listeners, self._answer, [listener])
            task_status.started()

    async def play(self, after: float) -> None:
        await trio.sleep(after)
        wiring, recorder = self._wiring, self._wiring.recorder
        self._began = trio.current_time()
        for scope in self._loading:
            scope.cancel()  # a spare connection that Chromium opened for the page
        self._nursery.start_soon(wiring.scheduler.run)
        wiring.begin(self._nursery)
        await recorder.sleep_until(wiring.spec.scenario.duration)
        wiring.end()
        self._nursery.cancel_scope.cancel()
        self.history = await wiring.history(recorder.events, recorder.now())

    async def _answer(self, stream: trio.SocketStream) -> None:
        """The page comes outside the link, so that the app starts with no connection open."""
        if self._began:
            await self.device.carry(stream)
            return
        with trio.CancelScope() as scope, suppress(trio.BrokenResourceError):
            self._loading.append(scope)
            await stream.receive_some()
            await stream.send_all(_BLANK_PAGE)


def _description(case: Case, port: int) -> dict[str, object]:
    scenario, strategy = case.spec.scenario, case.spec.strategy
    assert strategy.lookup_after is not None
    return {
        "kind": scenario.devices.kind,
        "lives": 1 + sum(fault.kind == "kill" for fault in scenario.faults),
        "settings": {
            "baseUrl": f"http://{LOOPBACK}:{port}",
            "transport": strategy.transport,
            "sourceReconnects": case.source_reconnects,
            "idempotencyKey": strategy.idempotency_key,
            "times": {
                "requestTimeout": strategy.short_timeout * 1000,
                "watchdog": (strategy.watchdog or 0) * 1000,
                "lookUpAfter": strategy.lookup_after * 1000,
            },
        },
    }


async def play_for_real(cases: Sequence[Case]) -> RealRun:
    lags = [0.0]

    async def watch_screens() -> None:
        while True:
            news = await runtimes.hear()
            if "lag" in news:
                lags.append(news["lag"])
            else:
                stages[news["device"]].device.showed(news)

    async def watch_own_lag() -> None:
        while True:
            due = trio.current_time() + _TICK_S
            await trio.sleep_until(due)
            lags.append(trio.current_time() - due)

    async with hosted_runtimes() as runtimes, trio.open_nursery() as nursery:
        stages = [_Stage(case, number, runtimes) for number, case in enumerate(cases)]
        descriptions = []
        for case, stage in zip(cases, stages, strict=True):
            listener, port = await listen()
            await nursery.start(stage.stand_by, listener)
            descriptions.append(_description(case, port))
        with trio.fail_after(_PREPARING_S):
            await runtimes.order(None, "prepare", descriptions)
            versions = (await runtimes.hear())["versions"]
        nursery.start_soon(watch_screens)
        nursery.start_soon(watch_own_lag)
        async with trio.open_nursery() as playing:
            for number, stage in enumerate(stages):
                playing.start_soon(stage.play, number * _STAGGER_S)
        nursery.cancel_scope.cancel()
    return RealRun([stage.history for stage in stages], versions, max(lags))
