"""Runs checks for the tests. They mostly wait, so a file's cases run side by side."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import trio

from chaoslab.check.finding import exit_status
from chaoslab.check.probes import run_probes
from chaoslab.target.load import parse_target
from lab.check.varied_api import varied_api

SHORT = {"events-heartbeat": "warn"}  # no test's job lasts 30 s


@dataclass
class Checked:
    probes: list
    took: float
    jobs: int = 0

    def __getitem__(self, name):
        return next(probe.finding for probe in self.probes if probe.id == name)

    @property
    def unusual(self):
        return {p.id: p.finding.verdict for p in self.probes if p.finding.verdict != "pass"}

    @property
    def status(self):
        return exit_status(self.probes)

    def __repr__(self):
        return "\n".join(f"{p.id}: {p.finding.verdict}: {p.finding.evidence}" for p in self.probes)


def check(text, silence_s=30.0):
    began = time.monotonic()
    probes = trio.run(run_probes, parse_target(text, "target.toml"), silence_s)
    return Checked(probes, time.monotonic() - began)


def edited(text, edits):
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    return text


def check_varied(edits=None, silence_s=30.0, **habits):
    with varied_api(**habits) as api:
        checked = check(edited(api.target, edits or {}), silence_s)
        checked.jobs = len(api.tasks)
        return checked


@contextmanager
def side_by_side(run, cases, at_once=10):
    """`cases` has the keywords for `run` by name. Yields a function from a name to its result."""
    with ThreadPoolExecutor(at_once) as pool:
        futures = {name: pool.submit(run, **keywords) for name, keywords in cases.items()}
        yield lambda name: futures[name].result()
        pool.shutdown(cancel_futures=True)
