"""Runs checks for the tests: on the virtual clock, or side by side where the server is real."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import outcome
import trio
import trio.testing

from chaoslab.features.check.results import CheckResult
from chaoslab.features.check.runner import run_probes
from chaoslab.target_file.load import parse_target
from lab.features.check.varied_api import FIRST_PORT, Habits, Server

SHORT = {"events-heartbeat": "warn"}  # few tests' jobs last 30 s


@dataclass
class Checked:
    check: CheckResult
    took: float
    server: Server | None = None

    @property
    def probes(self):
        return self.check.probes

    def __getitem__(self, name):
        return next(probe.result for probe in self.probes if probe.id == name)

    @property
    def unusual(self):
        return {p.id: p.result.verdict for p in self.probes if p.result.verdict != "pass"}

    @property
    def status(self):
        return self.check.overall.exit_status

    @property
    def jobs(self):
        return len(self.server.tasks)

    def __repr__(self):
        return "\n".join(f"{p.id}: {p.result.verdict}: {p.result.evidence}" for p in self.probes)


async def _check(text, silence_s, server=None):
    began = trio.current_time()
    result = await run_probes(parse_target(text, "target.toml"), silence_s)
    return Checked(result, trio.current_time() - began, server)


def check(text, silence_s=30.0):
    return trio.run(_check, text, silence_s)


def edited(text, edits):
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    return text


def unknown(*probes):
    return dict.fromkeys(probes, "unknown")


@contextmanager
def on_virtual_clock(api):
    """Inside, `trio.run` has a virtual clock, and every address leads to `api`.

    So waiting costs nothing, and the machine's load does not show.
    """
    real_run = trio.run

    async def connect(host, port):
        # Unlike TCP's, these bytes are never on their way while the clock jumps.
        near, far = (trio.SocketStream(end) for end in trio.socket.socketpair(socket.AF_UNIX))
        replica = [port - FIRST_PORT] * (port in api.ports) if isinstance(api, Server) else []
        api.nursery.start_soon(api.serve, far, *replica)
        return near

    async def beside_the_api(main, *arguments):
        async with trio.open_nursery() as nursery:
            await nursery.start(api.run)
            result = await outcome.acapture(main, *arguments)
            nursery.cancel_scope.cancel()
        return result

    def run(*call):
        clock = trio.testing.MockClock(autojump_threshold=0)
        return real_run(beside_the_api, *call, clock=clock).unwrap()

    with patch("trio.run", run), patch("trio.open_tcp_stream", connect):
        yield api


def check_varied(edits=None, **habits):
    with on_virtual_clock(Server(Habits(**habits))) as server:
        return trio.run(_check, edited(server.target, edits or {}), 30.0, server)


@contextmanager
def side_by_side(run, cases, at_once):
    """`cases` has the keywords for `run` by name. Yields a function from a name to its result."""
    with ThreadPoolExecutor(at_once) as pool:
        futures = {name: pool.submit(run, **keywords) for name, keywords in cases.items()}
        yield lambda name: futures[name].result()
        pool.shutdown(cancel_futures=True)
