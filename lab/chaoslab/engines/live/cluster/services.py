"""What the master does for its workers while they play."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import trio

from chaoslab.engines.live import channel as m
from chaoslab.engines.live.cluster.tunnel import Accept, Tunnel
from chaoslab.engines.live.early_stop import CountedJobs, JobCount
from chaoslab.plan.spec import RunSpec
from chaoslab.systems.target.session import Session


@dataclass
class Services:
    """The clock, the way to the master's gateways, and the counts that workers' gateways share."""

    specs: Sequence[RunSpec]
    jobs: CountedJobs
    accept: Accept
    say: Callable[[str], None]
    nursery: trio.Nursery
    _requests: Counter[tuple[int, int]] = field(default_factory=Counter)  # by run and second

    def for_worker(self, send: m.Send) -> Callable[[m.WorkerRequest], None]:
        """The function that serves one worker, and answers through `send`."""
        tunnel, counted = Tunnel(send, self.accept), JobCount()

        def serve(request: m.WorkerRequest) -> None:
            nonlocal counted
            match request:
                case m.Dialled() | m.Carried() | m.HungUp():
                    tunnel.take(request)
                case m.PlacesAsked(run, second, requests):
                    send(m.PlacesTold(run, self._requests[run, second]))
                    self._requests[run, second] += requests
                case m.TimeAsked(at):
                    send(m.TimeTold(at, time.monotonic(), self.jobs.last_end_at))
                case m.JobsCounted(count):
                    self.jobs.add_change(counted, count)
                    counted = count
                case m.ControlsAsked():
                    self.nursery.start_soon(self._run_controls, send)
                case m.Said(news):
                    self.say(news)

        return serve

    async def _run_controls(self, send: m.Send) -> None:
        spec = self.specs[0]
        assert spec.target is not None
        assert spec.preflight is not None
        with closing(Session(spec.target, spec.salt, self.jobs.pace)) as session:
            send(m.ControlsTold(await self.jobs.under_load(session, spec.preflight.streams)))
