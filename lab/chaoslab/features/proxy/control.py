"""The control URL, through which a UI test fires faults. It listens on loopback alone."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import trio

from chaoslab.config.errors import ConfigError
from chaoslab.faults.record import Fault
from chaoslab.features.proxy.run import ProxyRun
from chaoslab.features.proxy.tls import Certificate, opens_with_tls
from chaoslab.scenario.faults import read_fault
from chaoslab.scenario.model import DeviceSettings
from chaoslab.target_file.matcher import as_json
from chaoslab.target_file.origins import is_loopback
from chaoslab_clients.http.events import Data, Headers, ProtocolError, RequestHead, ResponseHead
from chaoslab_clients.http.http1 import Http1Server
from chaoslab_reports.render.proxy_json import proxy_result

NOT_OURS = "`{}` needs the lab's own server; an `outage` is the nearest that a proxy can do"

_MOST_BODY_BYTES = 1 << 16
_READ_WITHIN_S = 10.0

Reply = tuple[int, dict[str, Any]]


class ControlServer:
    """Answers the control URL's requests."""

    def __init__(
        self, run: ProxyRun, stop: Callable[[], None], certificate: Certificate | None
    ) -> None:
        self._run = run
        self._stop = stop
        self._certificate = certificate

    async def serve(self, socket: trio.SocketStream) -> None:
        """Answers the one request that a connection may carry, with TLS or without."""
        stream: trio.abc.Stream = socket
        reply = bytearray()
        codec = Http1Server(reply.extend)
        with suppress(trio.BrokenResourceError, trio.TooSlowError, ProtocolError):
            with trio.fail_after(_READ_WITHIN_S):
                if self._certificate and await opens_with_tls(socket):
                    stream = trio.SSLStream(socket, self._certificate.for_control, server_side=True)
                head, body = await _read(codec, stream)
            path = head.target.partition("?")[0].rstrip("/")
            status, answer = _refusal(head, body) or await self._reply(path, body)
            content = json.dumps(answer).encode() + b"\n"
            headers = {
                "Content-Type": "application/json",
                "Content-Length": str(len(content)),
                "Allow": "POST",
                "Connection": "close",
            }
            reason = HTTPStatus(status).phrase.encode()
            codec.send(ResponseHead(head.stream, status, Headers.of(headers), reason))
            if head.method != "HEAD":
                codec.send(Data(head.stream, content))
            if (status, path) == (200, "/stop"):
                self._stop()
            with trio.move_on_after(_READ_WITHIN_S, shield=True):
                await stream.send_all(reply)
                await stream.aclose()

    async def _reply(self, path: str, body: bytes) -> Reply:
        if path in ("", "/faults"):
            try:
                return await self._fire(_read_fault(body))
            except ConfigError as error:
                return 400, {"error": str(error)}
        if path == "/heal":
            await self._run.faults.heal(faults := self._run.in_force)
            return 200, {"healed": [each.planned.fault.kind for each in faults]}
        if path in ("/seen", "/stop"):
            result = proxy_result(await self._run.findings())
            for job in result["jobs"]:
                job["id"] = self._run.system.anonymiser.keyless_name(job["id"])
            return 200, result
        return 404, {"error": "expected /faults, /heal, /seen or /stop"}

    async def _fire(self, fault: Fault) -> Reply:
        scheduled = self._run.fire(fault, "control URL")
        if fault.after:
            # The test has yet to tap, so it cannot be kept waiting.
            return 202, {"kind": fault.kind, "armed": fault.after}
        await scheduled.injected.wait()
        return 200, {"kind": fault.kind, "at": scheduled.began and scheduled.began.at}


def _read_fault(body: bytes) -> Fault:
    table = as_json(body)
    if not isinstance(table, dict):
        raise ConfigError('expected a JSON object such as {"kind": "offline", "for": "5s"}')
    fault = read_fault(table, "the fault", math.inf, DeviceSettings())
    if fault.type.hits.needs_own_server:
        raise ConfigError(NOT_OURS.format(fault.kind))
    if fault.type.by_hand:
        raise ConfigError(f"a proxy cannot do `{fault.kind}`: {fault.type.by_hand} yourself")
    if fault.share < 1:
        raise ConfigError("`share` must be 100%: all that connects is one device")
    return fault


async def _read(codec: Http1Server, stream: trio.abc.Stream) -> tuple[RequestHead, bytes]:
    body = b""
    while True:
        event = codec.next_event()
        if event is None:
            codec.receive(bytes(await stream.receive_some()))
        elif isinstance(event, RequestHead):
            head = event
        elif isinstance(event, Data):
            body = (body + event.data)[: _MOST_BODY_BYTES + 1]
        else:
            return head, body


def _refusal(head: RequestHead, body: bytes) -> Reply | None:
    if head.method != "POST":
        return 405, {"error": "the control URL takes only POST"}
    # A browser puts Origin on every POST, and a page that rebinds its name shows it in Host.
    host = head.headers.get("host", "").partition(":")[0]
    if "origin" in head.headers or not is_loopback(host):
        return 403, {"error": "web pages may not use the control URL; call it from the test itself"}
    if len(body) > _MOST_BODY_BYTES:
        return 413, {"error": "the body is over 64 KiB"}
    return None
