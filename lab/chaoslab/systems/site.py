"""The side of a run that devices share: the gateway, and the server behind it."""

from dataclasses import dataclass, field

from chaoslab.gateway.gateway import Gateway
from chaoslab.gateway.observer import SubmitObserver
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.gateway.upstream import Upstream
from chaoslab.runtime.ordering import Turns
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.streams import Dial
from chaoslab.systems.reference.backends.worker import ObservedWorker
from chaoslab.systems.reference.server import ObservedServer
from chaoslab_clients.reference_api import ORIGIN, ReferenceApi


@dataclass(frozen=True)
class Site:
    gateway: Gateway
    server: ObservedServer | None  # None where the server is someone else's
    worker: ObservedWorker | None = None  # None where the server's own pool runs the jobs
    turns: Turns = field(default_factory=Turns)


def reference_gateway(
    proxy: GatewaySettings, dial: Dial, scheduler: Scheduler, recorder: Recorder
) -> Gateway:
    """In front of the reference server, which `dial` reaches."""
    witness = SubmitObserver(ReferenceApi(), lambda request: ORIGIN, recorder, hides_aborts=False)
    return Gateway(proxy, Upstream(lambda request, sink: dial(sink), witness), scheduler, recorder)
