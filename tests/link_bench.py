"""A link on a hand-wound clock, with no Trio and no sockets."""

import math
from functools import partial
from random import Random

from chaoslab.network.link import Link
from chaoslab.network.path import Conditions, PacketPath
from chaoslab.network.tcp.connection import TcpOptions
from chaoslab.runtime.scheduler import Scheduler

PATIENCE_S = 125


class Tap:
    """A sink that notes what it was given, and when."""

    def __init__(self, bench):
        self.bench = bench
        self.data = b""
        self.fed_at = self.closed_at = self.error = self.error_at = None
        self.on_data = lambda: None

    def feed(self, data):
        self.data += data
        self.fed_at = self.bench.now
        self.on_data()

    def close(self):
        self.closed_at = self.bench.now

    def reset(self, error):
        self.error, self.error_at = error, self.bench.now


class Bench:
    def __init__(self, rtt=0.1, loss=0.0, bandwidth=None, random=None, relayed=False, **options):
        self.now = 0.0
        self.scheduler = Scheduler(lambda: self.now)
        conditions = Conditions(rtt, loss, bandwidth)
        self.path = PacketPath(self.scheduler, random or Random(1), conditions, relayed=relayed)
        self.link = Link(self.path, TcpOptions(**options), self._dial)
        self.app, self.server = Tap(self), Tap(self)
        self.opened_at = self.to_app = self.to_server = None

    def _dial(self, to_app):
        self.to_app = to_app
        return self.server

    def connect(self, request=b""):
        def opened():
            self.opened_at = self.now
            self.to_server.feed(request)

        self.to_server = self.link.connect(self.app, opened)
        return self

    def answer(self, response):
        self.server.on_data = lambda: self.to_app.feed(response)

    def run(self, seconds, until=lambda: False):
        end = self.now + seconds
        while not until():
            self.now = min(end, self.scheduler.next_due())
            self.scheduler.run_due()
            if self.now == end:
                break
        return self

    def lose(self, loss, burst=None):
        self.path.conditions = Conditions(self.path.conditions.rtt, loss, loss_burst=burst)


class Delayed:
    """One direction of a relay that adds half a round trip."""

    def __init__(self, bench, sink):
        self._later = partial(bench.scheduler.after, bench.path.conditions.rtt / 2)
        self._sink = sink

    def feed(self, data):
        self._later(partial(self._sink.feed, data))

    def close(self):
        self._later(self._sink.close)

    def reset(self, error):
        self._later(partial(self._sink.reset, error))


class BenchWithRelay(Bench):
    def _dial(self, to_app):
        self.to_app = Delayed(self, to_app)
        return Delayed(self, self.server)


def seconds_until(bench, tap, total):
    began = bench.now
    bench.run(PATIENCE_S, until=lambda: len(tap.data) >= total)
    return bench.now - began if len(tap.data) >= total else math.inf


def exchange_seconds(kind, rtt, loss, random, relayed=False):
    """One trial of a case of the calibration files, or None if it never got to the start.

    tools/measure_tcp/trials.py makes the same exchanges on real sockets.
    """
    make = BenchWithRelay if relayed else Bench
    if kind in ("warm_request", "pushed_event"):
        bench = make(rtt, random=random, relayed=relayed)
        bench.answer(bytes(300))
        bench.connect().run(3).lose(loss)
        if kind == "warm_request":
            bench.to_server.feed(bytes(400))
        else:
            bench.to_app.feed(bytes(120))
        return seconds_until(bench, bench.app, 1)

    bench = make(rtt, loss, random=random, relayed=relayed, tls=kind != "fresh_request")
    bench.answer(bytes(300))
    bench.connect(bytes(400))
    if kind == "abandoned_request":
        if bench.run(10, until=lambda: bench.app.data).app.data:
            return math.inf
        bench.to_server.close()
        seconds_until(bench, bench.server, 400)
        return bench.server.fed_at or math.inf
    first = seconds_until(bench, bench.app, 300)
    if kind in ("fresh_request", "tls_request"):
        return first
    if first == math.inf:
        return None

    if kind == "large_response":
        bench.run(3).answer(bytes(30_000))
        bench.to_server.feed(bytes(200))
        return seconds_until(bench, bench.app, 300 + 30_000)

    assert kind == "last_event"
    bench.answer(bytes(120))
    bench.to_server.feed(bytes(200))
    if seconds_until(bench, bench.server, 400 + 200) == math.inf:
        return None
    for _ in range(11):
        bench.run(0.7).to_app.feed(bytes(120))
    return seconds_until(bench, bench.app, 300 + 12 * 120)
