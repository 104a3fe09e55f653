"""Records of transports and back ends are checked, and no record replaces another."""

import subprocess
import sys
from dataclasses import replace

import pytest
from tools.reference import row

from chaoslab_clients.transports import TRANSPORTS
from chaoslab_server.backends.record import Backend
from lab_runs import one_device

# Changes one built-in record as its module is loaded, before its registry reads it.
CHANGED = """
import dataclasses, importlib
real = importlib.import_module
def load(name, package=None):
    module = real(name, package)
    if name.endswith(".{module}"):
        module.{record} = dataclasses.replace(module.{record}, {change})
    return module
importlib.import_module = load
import chaoslab.cli, chaoslab.scenario.load
"""


@pytest.mark.parametrize(
    ("module", "record", "change", "words"),
    [
        ("poll", "TRANSPORT", 'name="sse"', '"sse" is in both sse.py and poll.py'),
        ("poll", "TRANSPORT", 'strategy="default"', "the transport sse and the transport poll"),
        ("poll", "TRANSPORT", 'strategy="naive"', "the transport poll and strategy.py"),
        ("offline", "FAULT", 'name="network"', "faults.network and chaoslab.faults.offline"),
        ("temporal", "BACKEND", 'name="bullmq"', "bullmq.py and temporal.py"),
        ("temporal", "BACKEND", 'flaws={"memory-only": ""}', "flaws.py and the back end temporal"),
        (
            "temporal",
            "BACKEND",
            'options=(module.ServeOption("port", "", ""),)',
            '"port" is in both serve itself and the back end temporal',
        ),
    ],
)
def test_a_name_that_is_taken_is_refused(module, record, change, words):
    code = CHANGED.format(module=module, record=record, change=change)
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.returncode
    assert words in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("slip", "words"),
    [({"route": "Status"}, "route"), ({"route": "submit"}, "route"), ({"words": "{gap}"}, "gap")],
)
def test_a_slip_in_a_transport_is_refused(slip, words):
    with pytest.raises(ValueError, match=words):
        replace(TRANSPORTS["poll"], **slip)


def test_a_transport_that_returns_too_soon_fails_the_run(monkeypatch):
    async def follow(follower):
        await follower.ask_status()

    monkeypatch.setitem(TRANSPORTS, "poll", replace(TRANSPORTS["poll"], follow=follow))
    too_soon = pytest.RaisesExc(RuntimeError, match='"poll" returned before the job ended')
    with pytest.RaisesGroup(too_soon, flatten_subgroups=True, allow_unwrapped=True):
        one_device(base="poll")


def test_only_the_pool_has_no_queue():
    with pytest.raises(ValueError, match="queue_module"):
        Backend("memory", "Memory", queue_module=None)


def test_a_bar_in_a_record_stays_in_its_cell_of_the_manual():
    assert row("a | b", "c") == r"| a \| b | c |"
