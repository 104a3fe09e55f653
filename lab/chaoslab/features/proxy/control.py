"""The control URL, through which a UI test fires faults. It listens on loopback alone."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from random import Random
from typing import Any

import trio

from chaoslab.config.errors import ConfigError
from chaoslab.features.proxy.director import Director, Shot
from chaoslab.features.proxy.journal import Journal
from chaoslab.scenario.faults import read_faults
from chaoslab.scenario.model import DeviceSettings
from chaoslab.target.load import is_loopback
from chaoslab_clients.http.events import (
    Data,
    Headers,
    ProtocolError,
    RequestHead,
    ResponseHead,
)
from chaoslab_clients.http.http1 import Http1Server
from chaoslab_reports.proxy.findings import Findings

NOT_OURS = "`{}` needs the lab's own server; an `outage` is the nearest that a proxy can do"

_MOST_BODY_BYTES = 1 << 16
_READ_WITHIN_S = 10.0

Reply = tuple[int, dict[str, Any]]


class Control:
    def __init__(
        self, director: Director, journal: Journal, random: Random, stop: Callable[[], None]
    ) -> None:
        self._director = director
        self._journal = journal
        self._random = random
        self._stop = stop

    async def serve(self, stream: trio.SocketStream) -> None:
        """One request to a connection."""
        reply = bytearray()
        codec = Http1Server(reply.extend)
        with suppress(trio.BrokenResourceError, trio.TooSlowError, ProtocolError):
            with trio.fail_after(_READ_WITHIN_S):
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

    async def _reply(self, path: str, body: bytes) -> Reply:
        if path in ("", "/faults"):
            try:
                return await self._fire(self._shot(body))
            except ConfigError as mistake:
                return 400, {"error": str(mistake).replace("[[faults]] number 1", "the fault")}
        if path == "/heal":
            shots = self._director.in_force
            await self._director.heal(shots)
            return 200, {"healed": [shot.fault.kind for shot in shots]}
        if path in ("/seen", "/stop"):
            history = self._journal.so_far()
            history.unfired = self._director.unfired
            return 200, Findings(history).as_data()
        return 404, {"error": "expected /faults, /heal, /seen or /stop"}

    async def _fire(self, shot: Shot) -> Reply:
        if shot.fault.after:
            # The test has yet to tap, so it cannot be kept waiting.
            self._director.arm(shot)
            return 202, {"kind": shot.fault.kind, "armed": shot.fault.after}
        self._director.fire(shot)
        await shot.settled.wait()
        return 200, {"kind": shot.fault.kind, "at": shot.record and shot.record.at}

    def _shot(self, body: bytes) -> Shot:
        try:
            table = json.loads(body)
        except (ValueError, RecursionError):
            table = None
        if not isinstance(table, dict):
            raise ConfigError('expected a JSON object such as {"kind": "offline", "for": "5s"}')
        (fault,) = read_faults([table], math.inf, DeviceSettings())
        if fault.type.hits.needs_own_server:
            raise ConfigError(NOT_OURS.format(fault.kind))
        if fault.type.by_hand:
            raise ConfigError(f"a proxy cannot do `{fault.kind}`: {fault.type.by_hand} yourself")
        if fault.share < 1:
            raise ConfigError("`share` must be 100%: all that connects is one device")
        lasts = fault.lasts and self._random.uniform(*fault.lasts)
        return Shot(fault, self._random.uniform(*fault.at), lasts, "control URL")


async def _read(codec: Http1Server, stream: trio.SocketStream) -> tuple[RequestHead, bytes]:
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
