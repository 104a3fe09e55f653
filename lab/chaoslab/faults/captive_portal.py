"""The device joins a network whose login page answers in the place of every server."""

from functools import partial

from chaoslab.faults.record import (
    DEVICE,
    MID_JOB,
    FaultOptions,
    FaultType,
    Injected,
    Injection,
    Timing,
)
from chaoslab.gateway.gateway import Gateway
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.gateway.upstream import Upstream
from chaoslab.interfaces import Device
from chaoslab.network.exposure import ExposureTracker
from chaoslab.network.path import PacketPath
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.streams import Dial, Inbox, Sink
from chaoslab_clients.http.events import RequestHead
from chaoslab_reports.history.events import FaultTraits

_PAGE = b"<!DOCTYPE html>\n<title>Sign in</title>\n<h1>Sign in to use this network</h1>\n"
_ANSWER = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\nCache-Control: no-store\r\n"
    b"Connection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(_PAGE), _PAGE)
)


def _portal(path: PacketPath) -> Dial:
    """A gateway of the portal's own, which speaks both protocols and records nothing."""

    def serve_page(device: int, request: RequestHead, to_gateway: Sink) -> Sink:
        # On a relayed path the latency is the relay's, which these bytes never reach.
        delay = path.conditions.rtt if path.relayed else 0.0
        path.scheduler.after(delay, partial(to_gateway.feed, _ANSWER))
        ignored = Inbox()
        ignored.close()
        return ignored

    upstream = Upstream(serve_page, lambda device, request, body: None)
    unrecorded = Recorder(path.scheduler.now, lambda event: None)
    return partial(Gateway(GatewaySettings(), upstream, path.scheduler, unrecorded).accept, 0)


async def inject(options: FaultOptions, device: Device, exposure: ExposureTracker) -> Injection:
    link = device.route.link
    link.interceptors[exposure] = _portal(link.path)
    link.expose_connections(exposure)
    await device.route.abort_connections()
    yield Injected(device.route.both_injectors, cuts_off=True)
    del link.interceptors[exposure]
    link.reset_connections()  # all of them lead to a portal


FAULT = FaultType(
    name="captive-portal",
    summary="The device joins a network with a login page. Its connections fail, and every "
    "request then gets that page with status 200. The app is not told when that ends",
    hits=DEVICE,
    options=FaultOptions,
    inject=inject,
    traits=FaultTraits("touched", if_idle="met no request of an unfinished operation"),
    takes_app_away=True,
    assumption=(
        "Captive portal",
        "the app gets its page, as over plain HTTP or from a proxy whose certificate the device "
        "trusts; otherwise TLS fails, which is nearer to `offline`",
    ),
    timings=(
        Timing(
            "end", "A login page answers for 40 s, in which the job ends", MID_JOB | {"for": "40s"}
        ),
    ),
)
