"""The control URL, through which a UI test fires faults. It listens on loopback alone."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from random import Random
from typing import Any

import h11
import trio

from chaoslab.config.errors import ConfigError
from chaoslab.features.proxy.director import BY_HAND, Director, Shot
from chaoslab.features.proxy.journal import Journal
from chaoslab.scenario.faults import read_faults
from chaoslab.scenario.model import OWN_SERVER_ONLY, Devices
from chaoslab.target.load import is_loopback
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
        http = h11.Connection(h11.SERVER)
        with suppress(trio.BrokenResourceError, trio.TooSlowError, h11.ProtocolError):
            with trio.fail_after(_READ_WITHIN_S):
                head, body = await _read(http, stream)
            path = head.target.partition(b"?")[0].rstrip(b"/")
            status, answer = _refusal(head, body) or await self._reply(path, body)
            content = json.dumps(answer).encode() + b"\n"
            headers = [
                ("Content-Type", "application/json"),
                ("Content-Length", str(len(content))),
                ("Allow", "POST"),
                ("Connection", "close"),
            ]
            reason = HTTPStatus(status).phrase
            sent = http.send(h11.Response(status_code=status, reason=reason, headers=headers))
            if (status, path) == (200, b"/stop"):
                self._stop()
            with trio.move_on_after(_READ_WITHIN_S, shield=True):
                await stream.send_all(sent + (b"" if head.method == b"HEAD" else content))

    async def _reply(self, path: bytes, body: bytes) -> Reply:
        if path in (b"", b"/faults"):
            try:
                return await self._fire(self._shot(body))
            except ConfigError as mistake:
                return 400, {"error": str(mistake).replace("[[faults]] number 1", "the fault")}
        if path == b"/heal":
            shots = self._director.in_force
            await self._director.heal(shots)
            return 200, {"healed": [shot.fault.kind for shot in shots]}
        if path in (b"/seen", b"/stop"):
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
        (fault,) = read_faults([table], math.inf, Devices())
        if fault.kind in OWN_SERVER_ONLY:
            raise ConfigError(NOT_OURS.format(fault.kind))
        if fault.kind in BY_HAND:
            raise ConfigError(f"a proxy cannot do `{fault.kind}`: {BY_HAND[fault.kind]} yourself")
        if fault.share < 1:
            raise ConfigError("`share` must be 100%: all that connects is one device")
        lasts = fault.lasts and self._random.uniform(*fault.lasts)
        return Shot(fault, self._random.uniform(*fault.at), lasts, "control URL")


async def _read(http: h11.Connection, stream: trio.SocketStream) -> tuple[h11.Request, bytes]:
    head, body = None, b""
    while True:
        event = http.next_event()
        if event is h11.NEED_DATA:
            http.receive_data(await stream.receive_some())
        elif isinstance(event, h11.Request):
            head = event
        elif isinstance(event, h11.Data):
            body = (body + event.data)[: _MOST_BODY_BYTES + 1]
        elif head:
            return head, body
        else:
            raise trio.BrokenResourceError


def _refusal(head: h11.Request, body: bytes) -> Reply | None:
    headers = dict(head.headers)
    if head.method != b"POST":
        return 405, {"error": "the control URL takes only POST"}
    # A browser puts Origin on every POST, and a page that rebinds its name shows it in Host.
    host = headers.get(b"host", b"").decode("latin-1").partition(":")[0]
    if b"origin" in headers or not is_loopback(host):
        return 403, {"error": "web pages may not use the control URL; call it from the test itself"}
    if len(body) > _MOST_BODY_BYTES:
        return 413, {"error": "the body is over 64 KiB"}
    return None
