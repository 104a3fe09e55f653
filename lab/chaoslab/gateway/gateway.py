"""What the gateway's connections share: its capacity, its outages and its count of requests."""

import h11

from chaoslab.gateway.behind import Behind
from chaoslab.gateway.downstream import Downstream
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.streams import Sink
from chaoslab_reports.history.events import ConnectionClosed, ConnectionOpened, RequestSeen


class Gateway:
    def __init__(
        self, proxy: GatewaySettings, behind: Behind, scheduler: Scheduler, recorder: Recorder
    ) -> None:
        self.proxy = proxy
        self.behind = behind
        self.scheduler = scheduler
        self.recorder = recorder
        self._connections: dict[Downstream, None] = {}  # a set that keeps its order
        self._outages = 0
        self._second = self._requests_this_second = 0

    def accept(self, device: int, to_device: Sink, behind: Behind | None = None) -> Sink:
        connection = Downstream(self, device, to_device, behind or self.behind)
        self._connections[connection] = None
        self.recorder.add(ConnectionOpened(self.recorder.now(), device))
        return connection

    def forget(self, connection: Downstream) -> None:
        del self._connections[connection]
        self.recorder.add(ConnectionClosed(self.recorder.now(), connection.device))

    def begin_outage(self) -> None:
        self._outages += 1
        for connection in list(self._connections):
            connection.cut(502)

    def end_outage(self) -> None:
        self._outages -= 1

    def admit(self, device: int, request: h11.Request) -> int | None:
        """Count the request, and give the status to refuse it with, if any."""
        now = self.recorder.now()
        if int(now) != self._second:
            self._second, self._requests_this_second = int(now), 0
        self._requests_this_second += 1
        refusal = None
        if self.proxy.capacity and self._requests_this_second > self.proxy.capacity:
            refusal = 503
        elif self._outages:
            refusal = 502
        elif not self.proxy.websocket and b"upgrade" in dict(request.headers):
            refusal = 400
        path = request.target.partition(b"?")[0].decode()
        self.recorder.add(RequestSeen(now, device, request.method.decode(), path, refusal))
        return refusal
