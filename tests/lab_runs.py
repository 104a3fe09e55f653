"""Ways for tests to run the lab."""

import io
import os
import subprocess
import sys
import threading
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from unittest import mock

import pytest

from chaoslab.cli import execute
from chaoslab.engines.live.toxiproxy import program as toxiproxy_program
from chaoslab.engines.sim.engine import simulate
from chaoslab.features.hunt.trial import try_schedule
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab_reports.checker.run import Run, assess

CHAOSLAB = [sys.executable, "-m", "chaoslab"]
markers_of_current_test = set()  # conftest.py keeps it up to date


@dataclass
class Played:
    run: Run
    events: list

    def __getitem__(self, metric):
        return self.run.metrics[metric]

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def times(self, kind):
        return [event.at for event in self.of(kind)]

    @property
    def outcomes(self):
        return [operation.outcome for operation in self.run.operations]


def play(text, strategy="default", seed=1):
    events = simulate(RunSpec(parse(text, "test"), strategy, "sim", seed))
    return Played(assess(events), events)


def try_in_turn(schedules, hunt, number):
    """Stands in for a hunt's draw. It is here so that a worker that is not forked can import it."""
    return try_schedule(schedules[number - 1])


def with_the_harm_taken_out(trial, **options):
    """Stands in for a hunt's shrinker, to give a case that does not replay."""
    devices = replace(trial.schedule.devices, tap_again_after=None)
    return replace(trial, schedule=replace(trial.schedule, devices=devices))


def one_device(
    rest="", *, kind="mobile", job="20s", duration="3m", base="default", own="", devices=""
):
    """A tap at 0 s, 100 ms round trips and a TLS handshake. `own` holds the strategy's keys."""
    text = f"""
        duration = "{duration}"
        [devices]
        count = 1
        kind = "{kind}"
        {devices}
        [job]
        duration = "{job}"
        [strategies.tried]
        base = "{base}"
        {own}
        {rest}
    """
    return play(text, "tried")


def fault(kind, at, lasts=None, more=""):
    return f'[[faults]]\nkind = "{kind}"\nat = "{at}"\n{more}\n' + (
        f'for = "{lasts}"\n' if lasts else ""
    )


def chaoslab(*arguments, cwd=None, **env):
    """Runs a command in this process, which spares starting Python and the imports.

    The folder, environment and output are the whole process's, so call it from one thread only.
    """
    assert threading.current_thread() is threading.main_thread(), "use chaoslab_process in threads"
    words, out, err = [str(each) for each in arguments], io.StringIO(), io.StringIO()
    with (
        chdir(cwd or "."),
        mock.patch.dict(os.environ, env),
        # Other tests keep the other cores busy, so a second simulation process would only cost.
        mock.patch("os.sched_getaffinity", return_value={0}, create=True),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        status = execute(words).status
    return subprocess.CompletedProcess(words, status, out.getvalue(), err.getvalue())


def chaoslab_process(*arguments, cwd=None, **env):
    """Runs a command as a process: for several at once, or for variables read at start-up."""
    return subprocess.run(
        [*CHAOSLAB, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | env,
        timeout=170,
    )


def needs(found, what):
    """Gives `found`, an outside program. Without it the test skips, or fails where CI is set."""
    if "programs" not in markers_of_current_test:
        pytest.fail(f"This test needs {what}, so mark it with pytest.mark.programs.")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


def needs_toxiproxy():
    return needs(toxiproxy_program.find(), "toxiproxy-server: run `chaoslab doctor --install`")
