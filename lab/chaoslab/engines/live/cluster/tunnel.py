"""The tunnel: the connections of a worker's devices to the master's gateways, as messages.

They share the worker's one encrypted connection, so a new one costs no handshake or round trip.
"""

from collections.abc import Callable
from functools import partial
from itertools import count

from chaoslab.engines.live.channel import Carried, Dialled, HungUp, Send, Tunnelled
from chaoslab.runtime.streams import CallbackSink, Sink, connection_reset

# Takes a run, a device and the sink for what goes to it, and gives the sink for what it sends.
Accept = Callable[[int, int, Sink], Sink]


class Tunnel:
    """One end. The worker's calls `dial`, and the master's has `accept`."""

    def __init__(self, send: Send, accept: Accept | None = None) -> None:
        self._send = send
        self._accept = accept
        self._numbers = count()
        self._open: dict[int, Sink] = {}  # for what comes out at this end

    def dial(self, run: int, device: int, to_device: Sink) -> Sink:
        number = next(self._numbers)
        self._open[number] = to_device
        self._send(Dialled(number, run, device))
        return self._entrance(number)

    def take(self, message: Tunnelled) -> None:
        number = message.connection
        if isinstance(message, Dialled):
            assert self._accept is not None
            self._open[number] = self._accept(message.run, message.device, self._entrance(number))
        elif number not in self._open:
            return  # it crossed this end's own hanging up
        elif isinstance(message, Carried):
            self._open[number].feed(message.data)
        elif message.reset:
            self._open.pop(number).reset(connection_reset())
        else:
            self._open.pop(number).close()

    def _entrance(self, number: int) -> Sink:
        def feed(data: bytes) -> None:
            if number in self._open:
                self._send(Carried(number, data))

        def hang_up(error: OSError | None) -> None:
            if self._open.pop(number, None) is not None:
                self._send(HungUp(number, reset=error is not None))

        return CallbackSink(feed, partial(hang_up, None), hang_up)
