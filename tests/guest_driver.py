"""Plays the lab's part for one guest process, by hand."""

import json
import os
import textwrap
from pathlib import Path

import h11

from chaoslab.guests.process import GuestProcess, Program

# `make interpreters` runs the same tests with the guest on other versions of Python.
PYTHON = os.environ.get("CHAOSLAB_GUEST_PYTHON")


class Served:
    """A server guest, made from the source of its module `app`."""

    def __init__(self, folder: Path, source, entry="app:app", seed="1", python=PYTHON):
        code, self.folder = folder / "code", folder / "work"
        code.mkdir(parents=True, exist_ok=True)
        self.folder.mkdir(exist_ok=True)
        (code / "app.py").write_text(textwrap.dedent(source))
        self.process = GuestProcess(Program("server", entry, code, python), self.folder)
        self.now, self.timer, self.steps = 0.0, None, 0
        self.output, self.ready_at = "", None
        self.received, self.closed_at = {}, {}
        self.step(["start", seed, {}])
        while self.ready_at is None:
            self.next_timer()

    def step(self, *messages):
        self.timer, answers, output = self.process.step(0, self.now, self.now, list(messages))
        self.steps += 1
        self.output += output
        self.answers = [answer for answer in answers if answer != ["ready"]]
        for kind, *rest in answers:
            if kind == "ready":
                self.ready_at = self.now
            elif kind == "data" and rest[0] in self.received:
                self.received[rest[0]] += rest[1].encode("latin-1")
            elif kind in ("close", "reset"):
                self.closed_at[rest[0]] = self.now

    def next_timer(self):
        assert self.timer is not None, f"the guest waits for good\n{self.output}"
        self.now = self.timer
        self.step()

    def wait(self, seconds):
        until = self.now + seconds
        while self.timer is not None and self.timer <= until:
            self.next_timer()
        self.now = until

    def open(self, data: bytes):
        connection = len(self.received) + 1
        self.received[connection] = b""
        self.step(["accept", connection], ["data", connection, data.decode("latin-1")])
        return connection

    def request(self, path, method="GET", body=""):
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
        return self.open(f"{head}Content-Type: application/json\r\n\r\n{body}".encode())

    def response(self, connection):
        """Lets time pass until the answer is whole, and gives its head and its body."""
        parser = h11.Connection(h11.CLIENT)
        parser.send(h11.Request(method="GET", target="/", headers=[("Host", "x")]))
        read, events = 0, []
        while not isinstance(event := parser.next_event(), h11.EndOfMessage):
            if event is not h11.NEED_DATA:
                events.append(event)
            elif unread := self.received[connection][read:]:
                parser.receive_data(unread)
                read += len(unread)
            else:
                self.next_timer()
        return events[0], b"".join(event.data for event in events[1:])

    def json(self, path, method="GET", body=""):
        head, body = self.response(self.request(path, method, body))
        assert head.status_code == 200, self.output
        return json.loads(body)


def printed(serve, source, **options):
    """The `result` that `source` leaves, when a guest imports it."""
    tail = """
import json
print("result:", json.dumps(result))

async def app(scope, receive, send):
    pass
"""
    output = serve(textwrap.dedent(source) + tail, **options).output
    return json.loads(output.partition("result:")[2].splitlines()[0])
