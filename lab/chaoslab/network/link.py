"""All the connections of one device, and what faults can do to them together."""

import math
from collections.abc import Callable

from chaoslab.network.exposure import ConnectionUse, ExposureTracker
from chaoslab.network.path import PacketPath
from chaoslab.network.tcp.connection import TcpConnection, TcpOptions
from chaoslab.network.tcp.endpoint import Endpoint
from chaoslab.runtime.streams import Dial, Sink, connection_reset
from chaoslab_clients.http.events import Data, EndOfMessage, ResponseHead, StreamReset
from chaoslab_clients.http.http1 import peek_status
from chaoslab_clients.http.http2 import Http2Reader
from chaoslab_clients.http.messages import says_it_acted

_MOST_UNREAD_BYTES = 1 << 16


class Link:
    """Opens one device's TCP connections over its path, and keeps those that are alive."""

    __slots__ = ("_connections", "_dial", "_options", "interceptors", "path")

    def __init__(self, path: PacketPath, options: TcpOptions, dial: Dial) -> None:
        self.path = path
        self._options = options
        self._dial = dial
        # Captive portals, by their faults. The latest takes every new connection.
        self.interceptors: dict[ExposureTracker, Dial] = {}
        self._connections: list[TcpConnection] = []

    def connect(
        self,
        app: Sink,
        on_open: Callable[[], None],
        dial: Dial | None = None,
        usage: ConnectionUse | None = None,
        if_intercepted: Callable[[Dial], Dial] = lambda interceptor: interceptor,
    ) -> Endpoint:
        """Begins to open a connection, and gives the sink to write to after `on_open`.

        A failure to open reaches `app` as a reset. `dial` gives this one connection a far side
        of its own, and `if_intercepted` may wrap the one that takes it instead.
        """
        if self.path.offline:
            raise ConnectionAbortedError("no network")
        usage, far_side = usage or ConnectionUse(), dial or self._dial

        interceptor = None
        if self.interceptors:
            exposure = next(reversed(self.interceptors))
            interceptor = if_intercepted(self.interceptors[exposure])
            usage.killed_by.append(exposure)
            usage.expose_to(exposure)

        def accept(to_device: Sink) -> Sink:
            return ResponseLoser(self.path, usage, far_side, to_device).to_gateway

        connection = TcpConnection(
            self.path, self._options, interceptor or accept, app, on_open, self._forget, usage
        )
        self._connections.append(connection)
        return connection.device

    def live_uses(self) -> set[ConnectionUse]:
        """The uses of the connections that can still bring the device's bytes to the gateway."""
        return {each.usage for each in self._connections if each.can_deliver}

    def expose_connections(self, exposure: ExposureTracker) -> None:
        """Reports all that they carry now."""
        for connection in self._connections:
            connection.usage.expose_to(exposure)

    def silence_connections(
        self, exposure: ExposureTracker | None = None, *, resets: bool = False
    ) -> None:
        """Drops all their packets from now on, as a NAT does that has forgotten them.

        With `resets`, it answers those of the device with a reset.
        """
        for connection in self._connections:
            # A SYN that is sent again makes a new entry in the NAT, so it survives.
            if connection.established:
                connection.silence(resets=resets)
                if exposure:
                    connection.usage.killed_by.append(exposure)
                    connection.usage.note_death(self.path.scheduler.now(), exposure.fault)

    def strand_connections(self, exposure: ExposureTracker) -> None:
        """Leaves them on an address that the device no longer has, and tells neither end."""
        for connection in self._connections:
            connection.strand()
            connection.usage.killed_by.append(exposure)
            connection.usage.note_death(self.path.scheduler.now(), exposure.fault)

    def abort_connections(self) -> None:
        """Fails them on the device, whose old address is gone: the other end hears nothing."""
        for connection in list(self._connections):
            connection.silence()
            connection.device.fail(ConnectionAbortedError("network changed"))

    def reset_connections(self) -> None:
        """Tears them down as the device's system would, telling both ends."""
        for connection in list(self._connections):
            if not connection.device.closed:
                connection.device.fail(connection_reset())
                connection.device.send_reset()

    def _forget(self, connection: TcpConnection) -> None:
        if connection in self._connections:
            self._connections.remove(connection)


class ResponseLoser:
    """Passes on what the gateway sends, or resets the connection while responses are being lost."""

    __slots__ = ("_answers", "_lost", "_path", "_to_device", "_usage", "to_gateway")

    def __init__(self, path: PacketPath, usage: ConnectionUse, dial: Dial, to_device: Sink) -> None:
        self._path = path
        self._usage = usage
        self._to_device = to_device
        self._lost = False
        self._answers: _Http1Answers | _Http2Answers | None = None
        self.to_gateway = dial(self)

    def close(self) -> None:
        self._to_device.close()

    def reset(self, error: OSError) -> None:
        self._to_device.reset(error)

    def feed(self, data: bytes) -> None:
        if self._answers is None:
            # A SETTINGS frame begins with a zero, and no status line does.
            self._answers = _Http2Answers() if data[:1] == b"\0" else _Http1Answers()
        losing = self._path.losing_responses
        faults = losing and [exposure for exposure in losing if not exposure.is_spent]
        if not faults:
            self._answers.skip(data)
            self._to_device.feed(data)
            return
        answers = self._answers.read(data)
        acted = [
            stream
            for stream, status in answers.items()
            if says_it_acted(status) and (stream is None or stream in self._usage.exchanges)
        ]
        # To lose a redirect or a refusal tests nothing, so only a fault by the clock does it.
        by_clock = any(exposure.most_discarded == math.inf for exposure in faults)
        if not (acted or (answers and by_clock)):
            self._to_device.feed(data)
        elif not self._lost:
            self._lost = True
            for exposure in faults:
                self._charge(exposure, acted)
            self._to_device.reset(connection_reset())
            # Later, because the gateway is in the middle of writing.
            self._path.scheduler.after(0, self.to_gateway.close)

    def _charge(self, exposure: ExposureTracker, streams: list[int | None]) -> None:
        """Counts these streams' answers as lost. If any was awaited, the reset exposes the rest."""
        exchanges, before = self._usage.exchanges, exposure.discarded
        for stream in streams:
            exposure.discard(exchanges.get(stream))
        if exposure.discarded > before:
            for stream, exchange in exchanges.items():
                if stream is not None and stream not in streams:
                    exposure.touch(exchange)


class _Http1Answers:
    """Follows the status of the answer that is under way on HTTP/1.1."""

    _status = 200

    def skip(self, data: bytes) -> None:
        self._status = peek_status(data) or self._status

    def read(self, data: bytes) -> dict[int | None, int]:
        """The status of the answer that these bytes are part of."""
        self.skip(data)
        return {None: self._status}


class _Http2Answers:
    """Follows the statuses of the answers that are under way on HTTP/2."""

    def __init__(self) -> None:
        self._reader = Http2Reader(requests=False)
        self._unread = bytearray()  # most connections lose nothing, and need never be parsed
        self._statuses: dict[int, int] = {}

    def skip(self, data: bytes) -> None:
        self._unread += data
        if len(self._unread) > _MOST_UNREAD_BYTES:
            self.read(b"")

    def read(self, data: bytes) -> dict[int | None, int]:
        """The status of each answer that these bytes are part of, by stream. A PING is of none."""
        self._parse(bytes(self._unread))
        self._unread.clear()
        return self._parse(data)

    def _parse(self, data: bytes) -> dict[int | None, int]:
        answers: dict[int | None, int] = {}
        for event in self._reader.read(data):
            if isinstance(event, ResponseHead):
                self._statuses[event.stream] = event.status
            if isinstance(event, ResponseHead | Data | EndOfMessage):
                answers[event.stream] = self._statuses[event.stream]
            if isinstance(event, EndOfMessage | StreamReset):
                self._statuses.pop(event.stream, None)
        return answers
