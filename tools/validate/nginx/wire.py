"""Plays a case through the gateway and through real nginx, and notes what the device has had."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import trio

from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.sockets import LOOPBACK, listen
from chaoslab.runtime.streams import Sink
from chaoslab.systems.reference.nginx import run_nginx
from chaoslab.systems.reference.system import reference_gateway
from tools.validate.nginx.cases import TIMEOUT_S, Case
from tools.validate.nginx.ends import Device, Seen, Server

_SETTLE_S = 0.25  # for whatever else nginx might let go
_SLOWEST_S = 2.0  # for nginx to catch up with the gateway, on a busy machine
_STUCK_S = 60


class Trial(NamedTuple):
    """What the device had had after each of the case's steps."""

    case: Case
    gateway: list[Seen]
    nginx: list[Seen]

    @property
    def agrees(self) -> bool:
        return self.gateway == self.nginx

    @property
    def fails(self) -> bool:
        """A stated limit excuses a difference. One that no longer shows is a wrong statement."""
        return self.agrees == bool(self.case.limit)


def through_gateway(case: Case) -> list[Seen]:
    """On a clock of its own, so it takes no time."""
    now = 0.0
    scheduler = Scheduler(lambda: now)
    server, device = Server(accel_header=case.modelled_header), Device(upgrade=case.upgrade)
    upstreams: list[Sink] = []

    def dial(upstream: Sink) -> Sink:
        upstreams.append(upstream)
        return server

    gateway = reference_gateway(case.proxy, dial, scheduler, Recorder(scheduler.now))
    gateway.accept(0, device).feed(device.request)
    seen = []
    for step in case.steps:
        for upstream in upstreams:
            if data := server.write(step):
                upstream.feed(data)
            if "die" in step:
                upstream.close()
        if "silence" in step:
            now += TIMEOUT_S
            scheduler.run_due()
        seen.append(device.seen)
    return seen


async def try_all(cases: Sequence[Case]) -> list[Trial]:
    trials = [Trial(case, through_gateway(case), []) for case in cases]
    up = [trio.Event() for _ in cases]
    with trio.fail_after(_STUCK_S):
        async with trio.open_nursery() as nursery:
            for index, trial in enumerate(trials):
                nursery.start_soon(_through_nginx, trial, up[index], up)
    return trials


async def _through_nginx(trial: Trial, up: trio.Event, all_up: Sequence[trio.Event]) -> None:
    case = trial.case
    server, device = Server(accel_header=case.accel_header), Device(upgrade=case.upgrade)
    listener, server_port = await listen()
    async with listener, trio.open_nursery() as nursery:
        port = await nursery.start(run_nginx, case.proxy, server_port, 1, case.directives)
        up.set()
        for other in all_up:  # or their starting would hold this one up
            await other.wait()
        async with await trio.open_tcp_stream(LOOPBACK, port) as downstream:
            await downstream.send_all(device.request)
            async with await listener.accept() as upstream:
                while server.request is None:
                    server.feed(bytes(await upstream.receive_some()))
                for step, modelled in zip(case.steps, trial.gateway, strict=True):
                    if data := server.write(step):
                        await upstream.send_all(data)
                    if "die" in step or "end" in step:
                        await upstream.aclose()
                    # The model sets only how long to wait, and waiting can only bring more.
                    with trio.move_on_after(_SLOWEST_S + TIMEOUT_S * ("silence" in step)):
                        await _read(downstream, device, until=modelled)
                    with trio.move_on_after(_SETTLE_S):
                        await _read(downstream, device, until=None)
                    trial.nginx.append(device.seen)
        nursery.cancel_scope.cancel()


async def _read(stream: trio.SocketStream, device: Device, until: Seen | None) -> None:
    while device.seen.state == "open" and device.seen != until:
        data = b""
        with suppress(trio.BrokenResourceError):
            data = bytes(await stream.receive_some())
        if data:
            device.feed(data)
        else:
            device.close()
