"""All the connections of one device, and what faults can do to them together."""

from collections.abc import Callable

from chaoslab.network.impact import Impact, Usage
from chaoslab.network.path import Path
from chaoslab.network.tcp.connection import Connection, TcpOptions
from chaoslab.runtime.streams import Dial, Sink, connection_reset


class Link:
    def __init__(self, path: Path, options: TcpOptions, dial: Dial) -> None:
        self.path = path
        self._options = options
        self._dial = dial
        self._connections: dict[Connection, None] = {}  # a set that keeps its order

    def connect(
        self,
        app: Sink,
        on_open: Callable[[], None],
        dial: Dial | None = None,
        usage: Usage | None = None,
    ) -> Sink:
        """Write to the result after `on_open`. A failure to open reaches `app` as a reset.

        `dial` gives this one connection a far side of its own.
        """
        if self.path.offline:
            raise ConnectionAbortedError("no network")
        dial = dial or self._dial
        connection = Connection(
            self.path, self._options, dial, app, on_open, self._forget, usage or Usage()
        )
        self._connections[connection] = None
        return connection.device

    def silence_connections(self, impact: Impact | None = None) -> None:
        for connection in self._connections:
            # A SYN that is sent again makes a new entry in the NAT, so it survives.
            if connection.established:
                connection.silence()
                if impact:
                    connection.usage.killed_by.append(impact)

    def abort_connections(self) -> None:
        """They fail on the device, whose old address is gone: the other end hears nothing."""
        for connection in list(self._connections):
            connection.silence()
            connection.device.fail(ConnectionAbortedError("network changed"))

    def reset_connections(self) -> None:
        """The device's system tears them down, and tells both ends."""
        for connection in list(self._connections):
            if not connection.device.closed:
                connection.device.fail(connection_reset())
                connection.device.send_reset()

    def _forget(self, connection: Connection) -> None:
        self._connections.pop(connection, None)
