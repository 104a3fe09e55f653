"""What the master does for its workers while they play."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import trio

from chaoslab.engines.live import channel as m
from chaoslab.engines.live.cluster.tunnel import Accept, Tunnel
from chaoslab.engines.live.early_stop import CountedJobs
from chaoslab.plan.spec import RunSpec
from chaoslab.systems.target.session import Session


@dataclass
class Services:
    """The clock, the way to the master's gateways, and the counts that workers' gateways share."""

    specs: Sequence[RunSpec]
    workers: int
    jobs: CountedJobs
    accept: Accept
    say: Callable[[str], None]
    nursery: trio.Nursery
    _requests: Counter[tuple[int, int]] = field(default_factory=Counter)  # by run and second
    _waiting: dict[str, list[tuple[m.Waiting, m.Send]]] = field(default_factory=dict)  # by salt

    def for_worker(self, send: m.Send) -> Callable[[m.WorkerRequest], None]:
        """The function that serves one worker, and answers through `send`."""
        tunnel = Tunnel(send, self.accept)

        def serve(request: m.WorkerRequest) -> None:
            match request:
                case m.Dialled() | m.Carried() | m.HungUp():
                    tunnel.take(request)
                case m.PlacesAsked(run, second, requests):
                    send(m.PlacesTold(run, self._requests[run, second]))
                    self._requests[run, second] += requests
                case m.TimeAsked(at):
                    send(m.TimeTold(at, time.monotonic(), self.jobs.last_end_at))
                case m.JobsChanged(changes):
                    for at, change in changes:
                        self.jobs.note(at, change)
                case m.Waiting(salt):
                    self._waiting.setdefault(salt, []).append((request, send))
                    if len(self._waiting[salt]) == self.workers:
                        self.nursery.start_soon(self._gather, salt, self._waiting.pop(salt))
                case m.ControlsAsked():
                    self.nursery.start_soon(self._run_controls, send)
                case m.Said(news):
                    self.say(news)

        return serve

    async def _gather(self, salt: str, waiting: list[tuple[m.Waiting, m.Send]]) -> None:
        job, latest = max(each.job for each, _ in waiting), max(each.at for each, _ in waiting)
        with self._session(salt) as (session, streams):
            ended = await self.jobs.one_more(session, job, streams, needed=bool(job))
        for _, send in waiting:
            send(m.Gathered(salt, latest, ended))

    async def _run_controls(self, send: m.Send) -> None:
        with self._session(self.specs[0].salt) as (session, streams):
            send(m.ControlsTold(await self.jobs.under_load(session, streams)))

    @contextmanager
    def _session(self, salt: str) -> Iterator[tuple[Session, Sequence[str]]]:
        """The master's own client of the target, and the streams that it follows a job on."""
        spec = next(spec for spec in self.specs if spec.salt == salt)
        assert spec.target is not None
        assert spec.preflight is not None
        with closing(Session(spec.target, salt, self.jobs.pace)) as session:
            yield session, spec.preflight.streams
