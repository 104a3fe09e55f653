"""Runs against an API on the virtual clock. Only sockets and Toxiproxy are left out."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import trio

from chaoslab.engines.wiring import Wiring
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.streams import Inbox
from chaoslab.runtime.virtual_clock import run_seeded
from chaoslab.scenario.load import parse
from chaoslab.systems.target import network
from chaoslab.systems.target.controls import ControlJobs
from chaoslab.systems.target.preflight import run_preflight
from chaoslab.systems.target.system import TargetSystem
from chaoslab.target_file.load import parse_target
from chaoslab_reports.analysis.overall_verdict import overall
from chaoslab_reports.checker.run import Run, assess
from chaoslab_reports.history.stored import decode, encode
from flawed_api import FlawedApi


class _Pipe(trio.abc.Stream):
    """One end of a connection in memory: a stream, and also a client's socket."""

    def __init__(self, incoming, outgoing):
        self._incoming, self._outgoing = incoming, outgoing
        self.receive, self.send = incoming.receive, outgoing.feed

    def begin_request(self, stream):
        pass

    def note_resend(self):
        pass

    @property
    def readable(self):
        return self._incoming.readable

    async def send_all(self, data):
        self.send(bytes(data))

    async def receive_some(self, max_bytes=None):
        return await self.receive()

    async def wait_send_all_might_not_block(self):
        await trio.lowlevel.checkpoint()

    def close(self):
        self._outgoing.close()

    async def aclose(self):
        self.close()


def against(api, main, seed=1):
    """The result of `main(scheduler)`, for which every address leads to `api`."""

    async def connect(host, port):
        await trio.sleep(0.001)
        up, down = Inbox(), Inbox()
        api.nursery.start_soon(api.serve, _Pipe(up, down))
        return _Pipe(down, up)

    async def beside_the_api(scheduler):
        async with trio.open_nursery() as nursery:
            await nursery.start(api.run)
            try:
                return await main(scheduler)
            except Exception as error:
                return error
            finally:
                scheduler.clear()
                nursery.cancel_scope.cancel()

    with patch("trio.open_tcp_stream", connect), patch.object(network, "DirectSocket", lambda s: s):
        result = run_seeded(beside_the_api, seed)
    if isinstance(result, Exception):
        raise result
    return result


@dataclass
class Tried:
    api: FlawedApi
    events: list
    run: Run

    @property
    def status(self):
        return overall([self.run]).exit_status

    @property
    def said(self):
        return " ".join([*self.run.reasons, *self.run.limitations])

    def __getitem__(self, metric):
        return self.run.metrics[metric]

    def __repr__(self):
        return f"<{self.run.verdict}: {self.said}>"


def run_against(api, scenario, strategy="default", *, executions=False, seed=1, job_timeout=40):
    text = api.target("http://127.0.0.1:9", executions=executions, job_timeout=job_timeout)
    return run_on(api, text, scenario, strategy, seed=seed)


def run_on(api, text, scenario, strategy="default", *, seed=1, folder=Path()):
    """A run against `api`, by the target file `text`."""
    spec = RunSpec(parse(scenario, "test"), strategy, "live", seed)
    target = parse_target(text, "api.toml", folder=folder)
    events = against(api, partial(_preflight_and_play, spec, target), seed)
    stored = decode(encode(events))
    return Tried(api, stored, assess(stored))


async def _preflight_and_play(spec, target, scheduler):
    preflight = await run_preflight(target, [spec.strategy.transport], apps_leave=spec.apps_leave)
    return await play(spec.against(target, preflight, "salt"), scheduler)


async def play(spec, scheduler):
    """The history of a run whose spec has its target."""
    began = trio.current_time()
    recorder = Recorder(lambda: trio.current_time() - began)
    wiring = Wiring(spec, scheduler, recorder)
    await wiring.play(TargetSystem(spec, scheduler, recorder, ControlJobs()))
    scheduler.clear()
    return await wiring.history(recorder.events, spec.scenario.duration)
