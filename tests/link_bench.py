"""A link on a hand-wound clock, with no Trio and no sockets."""

import math
from random import Random

from chaoslab.agenda import Agenda
from chaoslab.link.connection import TcpOptions
from chaoslab.link.link import Link
from chaoslab.link.path import Conditions, Path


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
        self.agenda = Agenda(lambda: self.now)
        conditions = Conditions(rtt, loss, bandwidth)
        self.path = Path(self.agenda, random or Random(1), conditions, relayed=relayed)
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
            self.now = min(end, self.agenda.next_due())
            self.agenda.run_due()
            if self.now == end:
                break
        return self

    def lose(self, loss):
        self.path.conditions = Conditions(self.path.conditions.rtt, loss)


def exchange_seconds(kind, rtt, loss, random):
    """One trial of an exchange as the calibration files define it."""
    bench = Bench(rtt, loss if kind == "fresh_request" else 0.0, random=random)
    bench.answer(bytes(300))
    if kind == "fresh_request":
        bench.connect(bytes(400))
    else:
        bench.connect().run(3).lose(loss)
        if kind == "warm_request":
            bench.to_server.feed(bytes(400))
        else:
            bench.to_app.feed(bytes(120))
    began = bench.now
    bench.run(300, until=lambda: bench.app.data)
    return bench.now - began if bench.app.data else math.inf
