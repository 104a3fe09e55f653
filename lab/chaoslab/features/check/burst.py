"""Sends one submit many times, as nearly at once as can be."""

from contextlib import suppress

import h11
import trio

from chaoslab.features.check.caller import Caller, Reply
from chaoslab.systems.target.network import DirectNetwork, DirectSocket
from chaoslab_clients.http.client import HttpClient
from chaoslab_clients.http.messages import Response, Unreadable

AT_ONCE = 20
# A server with a short backlog cannot accept the last until it has answered the first.
_CONNECTING_S = 0.5


class _StartingLine(DirectNetwork):
    """No request leaves until all have connected: handshakes would spread them past a race."""

    def __init__(self, caller: Caller) -> None:
        super().__init__(caller.target)
        self._waiting = 0
        self._go = trio.Event()

    async def connect(self, origin: str) -> DirectSocket:
        socket = await super().connect(origin)
        self._waiting += 1
        if self._waiting < AT_ONCE:
            # Shielded, so that the socket always reaches someone who will close it.
            with trio.move_on_after(_CONNECTING_S, shield=True):
                await self._go.wait()
        self._go.set()
        return socket


async def burst(caller: Caller, operation: str) -> list[Reply]:
    """Requests that got no answer are left out."""
    request = caller.submission(operation)
    line, responses = _StartingLine(caller), list[Response]()

    async def send() -> None:
        http = HttpClient(line, browser=False)
        try:
            with (
                suppress(OSError, Unreadable, h11.RemoteProtocolError),
                trio.move_on_after(caller.target.answer_timeout),
            ):
                responses.append(await http.fetch(request))
        finally:
            http.close_idle()

    await caller.wait_turn(request)
    with caller.room_for(request, AT_ONCE):
        async with trio.open_nursery() as nursery:
            for _ in range(AT_ONCE):
                nursery.start_soon(send)
    for response in responses:
        caller.heed(response)
        if response.status >= 500:
            caller.note_unseen(operation, caller.line(response))
    for _ in range(AT_ONCE - len(responses)):
        caller.note_unseen(operation, f"{caller.request_line(request)} -> no answer")
    return [caller.reply(operation, response, 0.0) for response in responses]
