"""Runs checks for the tests: on the virtual clock, or side by side where the server is real."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import trio
import trio.testing

from chaoslab.features.check.results import CheckResult
from chaoslab.features.check.runner import run_probes
from chaoslab.systems.target.session import TargetError
from chaoslab.target.load import parse_target
from lab.check.varied_api import Habits, Server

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


def check_varied(edits=None, **habits):
    """On the virtual clock, so that waiting costs nothing and the machine's load does not show."""

    async def main():
        async with trio.open_nursery() as nursery:
            server = Server(Habits(**habits), nursery)
            with patch("trio.open_tcp_stream", server.connect):
                try:
                    return await _check(edited(server.target, edits or {}), 30.0, server)
                except TargetError as error:
                    return error
                finally:
                    nursery.cancel_scope.cancel()

    result = trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
    if isinstance(result, TargetError):
        raise result
    return result


@contextmanager
def side_by_side(run, cases, at_once):
    """`cases` has the keywords for `run` by name. Yields a function from a name to its result."""
    with ThreadPoolExecutor(at_once) as pool:
        futures = {name: pool.submit(run, **keywords) for name, keywords in cases.items()}
        yield lambda name: futures[name].result()
        pool.shutdown(cancel_futures=True)
