"""Counts the bytes between the app's socket and the target's, so that neither floods the link."""

from collections.abc import Callable

import trio

from chaoslab.runtime.streams import Dial, Inbox, Sink

# Each way. It is more than the link's TCP window, so it bounds memory and not speed.
MOST_IN_FLIGHT_BYTES = 1 << 20


class Hooks:
    """A sink made of functions."""

    def __init__(
        self,
        feed: Callable[[bytes], None],
        close: Callable[[], None],
        reset: Callable[[OSError], None],
    ) -> None:
        self._feed, self._close, self._reset = feed, close, reset

    def feed(self, data: bytes) -> None:
        self._feed(data)

    def close(self) -> None:
        self._close()

    def reset(self, error: OSError) -> None:
        self._reset(error)


class Flow:
    """It is the meter of the target's socket."""

    def __init__(self) -> None:
        self.to_target = Inbox()
        self._going_up = self._going_down = 0
        self._gateway_closed = False
        self._waiting = trio.lowlevel.ParkingLot()

    @property
    def full_going_up(self) -> bool:
        unwritten = 0 if self.to_target.ended else self.to_target.backlog
        return self._going_up + unwritten > MOST_IN_FLIGHT_BYTES

    async def moved(self) -> None:
        await self._waiting.park()

    def left_app(self, data: bytes) -> None:
        self._going_up += len(data)

    def reached_app(self, data: bytes) -> None:
        self._going_down -= len(data)
        self._waiting.unpark_all()

    async def wait_for_room(self) -> None:
        while self._going_down > MOST_IN_FLIGHT_BYTES and not self._gateway_closed:
            await self.moved()

    def written(self, data: bytes) -> None:
        self._waiting.unpark_all()

    def around(self, accept: Dial, to_link: Sink) -> Sink:
        """The gateway's end of the connection, with its bytes counted."""

        def going_down(data: bytes) -> None:
            self._going_down += len(data)
            to_link.feed(data)

        def closed() -> None:
            self._gateway_closed = True
            self._waiting.unpark_all()
            to_link.close()

        def arrived(data: bytes) -> None:
            self._going_up -= len(data)
            self._waiting.unpark_all()
            gateway.feed(data)

        gateway = accept(Hooks(going_down, closed, to_link.reset))
        return Hooks(arrived, gateway.close, gateway.reset)
