"""One run's gateway in front of someone else's API."""

from contextlib import closing
from functools import partial

import h11
import trio
from msgspec.structs import replace

from chaoslab.gateway.behind import Behind
from chaoslab.gateway.gateway import Gateway
from chaoslab.gateway.witness import SubmitWitness
from chaoslab.live.channel import Finished
from chaoslab.live.clock import RunClock
from chaoslab.live.site import LiveSite
from chaoslab.live.sockets import dial_with
from chaoslab.run_spec import RunSpec
from chaoslab.sink import Sink
from chaoslab.site import Site
from chaoslab.target.blind_spots import blind_spots, redacted
from chaoslab.target.model import Target
from chaoslab.target.network import open_stream
from chaoslab.target.pace import Pace
from chaoslab.target.session import Session
from chaoslab.target.truth import Truth
from chaoslab_reports.history import Event, RunStarted

# Well under any server's keep-alive, so that it never closes one just as the gateway reuses it.
REUSE_WITHIN_S = 1.0
_MOST_RESPONSE_BYTES = 2 << 20


class TargetSite(LiveSite):
    def __init__(self, spec: RunSpec, clock: RunClock, target: Target, pace: Pace) -> None:
        super().__init__(spec, clock)
        self._target = target
        self._session = Session(target, spec.salt, pace)

    async def _build(self, nursery: trio.Nursery) -> Site:
        self._truth = truth = Truth(self._session, self.recorder, nursery)
        self._witness = SubmitWitness(
            self.spec.target_api, self._origin_of, self.recorder, truth.job_seen
        )

        def dial(request: h11.Request, incoming: Sink) -> Sink:
            connect = partial(open_stream, self._target, self._origin_of(request))
            return dial_with(nursery, connect, incoming, unreachable)

        def unreachable(error: OSError) -> None:
            truth.doubt(f"the gateway could not reach the target: {error}")

        too_large = partial(truth.doubt, "the gateway cut a response that was over 2 MiB")
        behind = Behind(dial, self._witness, REUSE_WITHIN_S, _MOST_RESPONSE_BYTES, too_large)
        return Site(Gateway(self.spec.scenario.proxy, behind, self.agenda, self.recorder), None)

    async def finish(self, devices: Finished) -> list[Event]:
        start, *events, end = await super().finish(devices)
        if self._witness.unexplained and not self._target.executions:
            self._truth.doubt(
                f"{self._witness.unexplained} of the submits that reached the target got an error "
                "or no job ID, and may have made jobs unseen"
            )
        with closing(self._session):
            found = await self._truth.conclude(events, end.at, self.spec.scenario.network.rtt / 2)
        assert isinstance(start, RunStarted)
        start = replace(
            start,
            assumptions=start.assumptions + blind_spots(self._target),
            end_precision_s=round(self._truth.precision_s, 3),
        )
        events = sorted([*events, *found], key=lambda event: event.at)
        return [start, *(redacted(event, self._target.redact) for event in events), end]

    def _origin_of(self, request: h11.Request) -> str:
        host = dict(request.headers)[b"host"].decode()
        listed = (origin for origin in self._target.origins if origin.endswith(f"://{host}"))
        return next(listed, self._target.origin)
