"""Steps copies of a JavaScript client by hand, with the test in the place of the server."""

import base64
import hashlib
import re
import shutil

from chaoslab.guests.process import GuestProcess, Program
from lab_runs import needs

ADDRESS = "http://api.test"


def start_process(folder, entry):
    needs(shutil.which("node"), "node")
    return GuestProcess(Program("client", str(folder / entry), folder), folder)


class Copy:
    """One life of a client. `shown` has (time, status) for each `device.show(_, status)`."""

    def __init__(self, process, number=1, seed="seed", storage=None):
        self.process, self.number = process, number
        self.now = self.away = 0.0
        self.timer = None
        self.steps = 0
        self.messages, self.shown, self.sent, self.output = [], [], {}, ""
        options = {"address": ADDRESS, "headers": {}, "storage": storage or {}}
        self.step(["start", seed, options])

    def step(self, *messages):
        wall = self.now + self.away
        self.timer, answers, output = self.process.step(self.number, self.now, wall, [*messages])
        self.steps += 1
        self.output += output
        for kind, *rest in answers:
            self.messages.append((round(self.now, 6), kind, *rest))
            if kind == "show":
                self.shown.append((round(self.now, 6), rest[1]))
            elif kind == "connect":
                self.sent[rest[0]] = ""
            elif kind == "data":
                self.sent[rest[0]] += rest[1]
        return self

    def run_until(self, time):
        while self.timer is not None and self.timer <= time:
            self.now = self.timer
            self.step()
        self.now = time
        return self

    def tap(self):
        return self.step(["tap", "op", {}])

    def accept(self):
        """Opens the newest connection."""
        return self.step(["opened", max(self.sent)])

    def feed(self, data):
        text = data.decode("latin-1") if isinstance(data, bytes) else data
        return self.step(["data", max(self.sent), text])

    def reply(self, body, headers=""):
        body = body if isinstance(body, bytes) else body.encode()
        head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
        return self.feed(head.encode() + body)

    def upgrade(self):
        key = re.search(r"sec-websocket-key: (\S+)", self.sent[max(self.sent)], re.I)[1]
        digest = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
        return self.feed(
            "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            f"Sec-WebSocket-Accept: {base64.b64encode(digest).decode()}\r\n\r\n"
        )

    @property
    def said(self):
        return [status for _, status in self.shown]

    def of_kind(self, kind):
        return [(at, *rest) for at, each, *rest in self.messages if each == kind]
