"""The side of a run that devices share: the gateway, and the server behind it."""

from collections.abc import Callable

from chaoslab.agenda import Agenda
from chaoslab.backend import Backend
from chaoslab.gateway.gateway import Gateway
from chaoslab.plan import random_stream
from chaoslab.recorder import Recorder
from chaoslab.run_spec import RunSpec
from chaoslab.sink import Dial


class Site:
    def __init__(
        self, spec: RunSpec, agenda: Agenda, recorder: Recorder, wire: Callable[[Backend], Dial]
    ) -> None:
        """`wire` gives the gateway its way to the server."""
        self.backend = Backend(spec.scenario.server, recorder, random_stream(spec.seed, "server"))
        self.gateway = Gateway(spec.scenario.proxy, wire(self.backend), agenda, recorder)
