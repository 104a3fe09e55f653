"""What a run over several hosts rests on, without any process but the command's own."""

import resource
import socket

import pytest
import trio

from chaoslab.engines.live.clock import WorkerClock
from chaoslab.engines.live.cluster.layout import allow_open_files, read_address
from chaoslab.engines.live.hosts import Hosts, WorkerLost, split
from chaoslab.errors import UsageError
from chaoslab.features.run.prepare_workers import read_layout
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.processes import TOKEN_VARIABLE
from chaoslab.runtime.sockets import Address
from chaoslab.scenario.load import parse

SPECS = [RunSpec(parse('duration = "1s"\ndevices.count = 2', "test"), "default", "live")]


class TwoClocks:
    """The master's reads `now`. The worker's is far off, and goes at `rate`."""

    def __init__(self, rate=1.0):
        self.now, self.rate = 0.0, rate
        self.clock = WorkerClock(self.own)

    def own(self):
        return 1e6 + self.now * self.rate

    def exchange(self, there, back):
        asked_at = self.own()
        told = self.now + there
        self.now = told + back
        self.clock.compare(asked_at, told)

    def run(self, seconds, there=0.001, back=0.001):
        """The clock's readings, and the true times."""
        self.exchange(there, back)
        self.clock.start(epoch := self.now)
        readings = []
        while self.now < seconds:
            self.exchange(there, back)
            readings.append((self.clock.now(), self.now - epoch))
            self.now += 1
        return readings


@pytest.mark.parametrize("rate", [1, 1.0001, 0.9999])
def test_an_hour_of_drift_does_not_add_up(rate):
    two = TwoClocks(rate)
    assert max(abs(read - true) for read, true in two.run(3600)) < 0.002
    assert two.clock.doubts() == []


def test_a_slow_answer_does_not_move_the_clock():
    two = TwoClocks()
    two.run(5)
    offset = two.clock.offset
    two.exchange(3, 0.001)
    two.exchange(0.001, 3)
    assert two.clock.offset == pytest.approx(offset, abs=1e-6)


@pytest.mark.parametrize("rate", [1.05, 0.95])
def test_a_clock_at_the_wrong_rate_is_doubted(rate):
    two = TwoClocks(rate)
    two.run(10)
    assert ["has a clock that moved" in doubt for doubt in two.clock.doubts()] == [True]


def test_a_correction_never_takes_the_clock_back():
    two = TwoClocks(rate=2)
    two.run(3)
    before = two.clock.now()
    two.exchange(0.001, 0.001)
    assert two.clock.now() >= before


def test_a_distant_worker_is_doubted():
    two = TwoClocks()
    two.run(3, there=0.04, back=0.04)
    assert ["is 80 ms from the master" in doubt for doubt in two.clock.doubts()] == [True]


def test_every_device_has_one_host_and_runs_meet_alike_hosts():
    assert split([4, 4, 1], [5, 4]) == [[[0, 1], [0, 1], [0]], [[2, 3], [2, 3], []]]


async def test_a_worker_that_goes_silent_is_lost(autojump_clock):
    ours, theirs = trio.socket.socketpair()
    lost = pytest.RaisesExc(WorkerLost, match="worker 1 was not heard")
    with theirs, pytest.RaisesGroup(lost):
        async with trio.open_nursery() as nursery:
            Hosts(1, 1, lambda send: print, nursery).add("worker 1", trio.SocketStream(ours))


@pytest.mark.parametrize(
    ("text", "address"),
    [("80", ("127.0.0.1", 80)), ("lab", ("lab", 5557)), ("0.0.0.0:9", ("0.0.0.0", 9))],
)
def test_an_address_is_loopback_unless_it_names_a_host(text, address):
    assert read_address(text, 5557, "--listen") == Address(*address)


@pytest.mark.parametrize("text", ["", ":80", "lab:", "lab:0", "70000", "http://lab", "::1", "a..b"])
def test_a_bad_address_is_named(text):
    with pytest.raises(UsageError, match="--listen: expected HOST:PORT"):
        read_address(text, 5557, "--listen")


def test_a_layout_that_cannot_work_is_refused(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "short")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        with pytest.raises(UsageError, match=r"Cannot listen .* Change --web"):
            read_layout(SPECS, 0, None, port)
    with pytest.raises(UsageError, match="needs --workers"):
        read_layout(SPECS, 0, port, None)
    with pytest.raises(UsageError, match="3 workers cannot share 2 devices"):
        read_layout(SPECS, 3, port, None)
    with pytest.raises(UsageError, match=TOKEN_VARIABLE):
        read_layout(SPECS, 2, port, None)


def test_a_low_limit_on_open_files_is_raised_or_named(monkeypatch):
    limits = [(256, 4096)]
    monkeypatch.setattr(resource, "getrlimit", lambda kind: limits[-1])
    monkeypatch.setattr(resource, "setrlimit", lambda kind, new: limits.append(new))
    allow_open_files(100)
    assert limits[-1] == (4096, 4096)
    with pytest.raises(UsageError, match=r"need at least 6256 open files, and the limit is 4096"):
        allow_open_files(2000)
