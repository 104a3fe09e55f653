"""A job API in the manner of agent servers, with a log of what really ran.

It speaks HTTP on any Trio stream. Its `habits` switch on one awkward trait each.
"""

import json
import math
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import parse_qs, urlsplit

import h11
import trio
from wsproto import ConnectionType, WSConnection, events

HABITS = {
    "keys": "answers a repeated key with the first job",
    "cancels": "cancels a job when a subscriber leaves",
    "once": "gives each event to one subscriber only",
    "no-ids": "gives its events no IDs",
    "lines": "streams JSON lines",
    "closes": "sends no last event, and closes the stream",
    "closes-early": "closes every stream but the first job's halfway, while the job goes on",
    "crashes": "cuts every stream but the first job's halfway, and the job fails",
    "unframed": "streams with neither chunks nor a length",
    "login": "needs a token that lasts 8 s, and shows a job only to its owner",
    "one-login": "ends a user's token at the next login",
    "sticky": "finds a job only with the cookie that its submit set",
}


@dataclass
class Job:
    id: str
    operation: str
    owner: str | None
    states: list = field(default_factory=lambda: ["running"])
    taken: int = 0
    changed: trio.Event = field(default_factory=trio.Event)

    @property
    def is_over(self):
        return self.states[-1] != "running"


class StreamingApi:
    def __init__(self, log, *habits, job_s=4):
        assert set(habits) <= HABITS.keys()
        self.log, self.habits, self.job_s = log, habits, job_s
        self.jobs, self.requests, self.logins, self.secrets = {}, [], [], []
        self._keys, self._tokens, self._numbers = {}, {}, count(1)

    async def run(self, task_status):
        async with trio.open_nursery() as self.nursery:
            task_status.started()
            await trio.sleep_forever()

    async def serve(self, stream):
        connection = h11.Connection(h11.SERVER)
        with suppress(h11.ProtocolError, OSError, trio.BrokenResourceError):
            while asked := await _read_request(connection, stream):
                await _Exchange(self, connection, stream, *asked).answer()
                if connection.our_state is not h11.DONE:
                    break
                connection.start_next_cycle()
        await stream.aclose()

    def make(self, operation, key, owner):
        if "keys" in self.habits and key in self._keys:
            return self._keys[key]
        job = self._keys[key] = Job(f"job{next(self._numbers)}", operation, owner)
        self.jobs[job.id] = job
        self._write("start", job)
        self.nursery.start_soon(self._work, job)
        return job

    def log_in(self, user):
        if "one-login" in self.habits:
            self._tokens = {token: got for token, got in self._tokens.items() if got[0] != user}
        self.logins.append(user)
        token = self.secret(f"t0k/en+{len(self.logins)}Zq81xw")
        self._tokens[token] = user, trio.current_time() + 8
        return token

    def user_of(self, token):
        user, until = self._tokens.get(token, (None, -math.inf))
        return user if trio.current_time() < until else None

    def secret(self, text):
        self.secrets.append(text)
        return text

    def move(self, job, state):
        if not job.is_over:
            job.states.append(state)
            job.changed.set()
            job.changed = trio.Event()
            if job.is_over:
                self._write(state, job)

    async def _work(self, job):
        for _ in range(self.job_s - 1):
            await trio.sleep(1)
            self.move(job, "running")
        await trio.sleep(1)
        self.move(job, "done")

    def _write(self, word, job):
        with self.log.open("a") as file:
            file.write(f"INFO {word} {job.operation}\n")


async def _read_request(connection, stream):
    head, body = None, b""
    while not isinstance(event := connection.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            connection.receive_data(await stream.receive_some())
        elif isinstance(event, h11.Request):
            head = event
        elif isinstance(event, h11.Data):
            body += event.data
        else:
            return None
    return head, body


class _Exchange:
    def __init__(self, api, connection, stream, head, body):
        self.api, self.connection, self.stream, self.head = api, connection, stream, head
        self.headers = {name.decode(): value.decode() for name, value in head.headers}
        url = urlsplit(head.target.decode())
        self.path, self.query = url.path, {k: v[0] for k, v in parse_qs(url.query).items()}
        self.body = json.loads(body or "{}")
        api.requests.append((self.path, self.headers))

    async def answer(self):
        api, (_, route, *rest) = self.api, self.path.split("/")
        if route == "login":
            if self.body["password"] != "open-sesame":
                return await self.send(403, {"error": f"wrong: {self.body['password']}"})
            return await self.send(200, {"token": api.log_in(self.body["name"])})
        token = self.headers.get("authorization", "").removeprefix("Bearer ")
        user = api.user_of(token or self.query.get("token"))
        if "login" in api.habits and not user:
            return await self.send(401, {"error": f"expired: {token}"})
        if route in ("jobs", "stream"):
            job = api.make(self.body["operation"], self.headers.get("idempotency-key"), user)
            if route == "stream":
                return await self.events(job, 0)
            cookie = {"Set-Cookie": f"at={api.secret(f'Sh4rd-of-{job.id}-')}; Path=/; Secure"}
            return await self.send(202, {"id": job.id, "shelf": f"shelf-{job.id}"}, cookie)
        if route == "socket":
            return await self.socket()
        name, _, seen = self.headers.get("last-event-id", "").partition(".")
        job = api.jobs.get(rest[0] if rest else self.body.get("id", name))
        if not job or job.owner != user or rest[1:] not in ([], [f"shelf-{job.id}"]):
            return await self.send(404, {})
        if "sticky" in api.habits and f"-{job.id}-" not in self.headers.get("cookie", ""):
            return await self.send(404, {})
        if route == "status":
            return await self.send(200, {"state": job.states[-1]})
        if route == "events":
            return await self.events(job, int(seen or -1) + 1)
        return await self.send(405, {})

    async def write(self, *parts):
        await self.stream.send_all(b"".join(map(self.connection.send, parts)))

    async def send(self, status, document, headers=None):
        body = json.dumps(document).encode()
        lines = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        head = h11.Response(status_code=status, headers=list((lines | (headers or {})).items()))
        await self.write(head, h11.Data(data=body), h11.EndOfMessage())

    async def events(self, job, start):
        habits = self.api.habits
        kind = "application/x-ndjson" if "lines" in habits else "text/event-stream"
        if "unframed" in habits:
            self.connection.their_http_version = b"1.0"
        await self.write(h11.Response(status_code=200, headers=[("Content-Type", kind)]))
        ends_properly = False
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._notice_leaving, job, nursery.cancel_scope)
            ends_properly = await self._tell(job, start)
            nursery.cancel_scope.cancel()
        if ends_properly:
            await self.write(h11.EndOfMessage())

    async def _notice_leaving(self, job, scope):
        with suppress(OSError, trio.BrokenResourceError):
            await self.stream.receive_some()
        if "cancels" in self.api.habits:
            self.api.move(job, "cancelled")
        scope.cancel()

    async def _tell(self, job, number):
        habits = self.api.habits
        while True:
            number = job.taken if "once" in habits else number
            if number >= len(job.states):
                await job.changed.wait()
                continue
            state, job.taken = job.states[number], number + 1
            if number == 2 and job.id != "job1" and {"closes-early", "crashes"} & set(habits):
                if "crashes" in habits:
                    self.api.move(job, "cancelled")
                return "closes-early" in habits
            data = json.dumps({"id": job.id, "state": state})
            event_id = "" if "no-ids" in habits else f"id: {job.id}.{number}\n"
            text = f"{data}\n" if "lines" in habits else f"{event_id}data: {data}\n\n"
            if not (state == "done" and "closes" in habits):
                await self.write(h11.Data(data=text.encode()))
            if state != "running":
                return True
            number += 1

    async def socket(self):
        """Socket.IO in small: a handshake, prefixed frames, and pings that must be answered."""
        socket, said = WSConnection(ConnectionType.SERVER), []
        socket.initiate_upgrade_connection(list(self.head.headers), self.head.target)
        list(socket.events())

        async def say(text):
            await self.stream.send_all(socket.send(events.TextMessage(text)))

        async def hear():
            while not said:
                if not (data := await self.stream.receive_some()):
                    raise OSError("closed")
                socket.receive_data(data)
                said.extend(e.data for e in socket.events() if isinstance(e, events.TextMessage))
            return said.pop(0)

        await self.stream.send_all(socket.send(events.AcceptConnection()))
        with trio.move_on_after(3 * self.api.job_s):
            await say('0{"sid":"abc"}')
            if await hear() == "40":
                await say('40{"sid":"def"}')
                job = self.api.jobs[json.loads((await hear())[2:])[1]]
                while not job.is_over:
                    await say('43["ack",{"state":"cancelled"}]')
                    await say("2")
                    if await hear() != "3":
                        return
                    await trio.sleep(1)
                await say("42" + json.dumps(["job", {"state": job.states[-1]}]))
                await hear()
