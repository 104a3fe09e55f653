"""A job API with many habits to choose from, harmless and not. It counts what it really ran."""

import inspect
import json
import zlib
from collections import Counter
from contextlib import aclosing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from threading import Event, Thread
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

import h11
import trio
import wsproto
from wsproto import events as frames

TARGET = """
base_url = "{url}"
answer_timeout = "6s"
[submit]
path = "/v2/tasks"
body = { size = 3, label = "{operation}" }
job_id = "task.ref"
[status]
path = "/v2/tasks/{job_id}"
state = "stage"
succeeded = ["done"]
failed = ["crashed", "stopped"]
[events]
path = "/v2/feeds/{job_id}"
state = "stage"
"""
EXECUTIONS = '[executions]\npath = "/runs/{operation}"\ncount = "n"\n'
FIRST_PORT = 7000  # of several replicas


async def at_once(handler, key):
    return handler.make(key)


@dataclass
class Habits:
    seconds: float = 2.0
    steps: int = 8  # events before the end
    last: object = lambda task: "done"
    one_worker: bool = False
    counted: bool = False  # whether the target file has [executions]
    latency_s: float = 0.002
    job_id: object = lambda number, key: str(uuid4())
    accept: object = at_once  # handles a new key; gives its task, or None if it will not answer
    created: int = 202
    replayed: int = 202
    in_flight_s: float = 0.0
    mismatch: int = 422
    unknown: int = 404
    headers: object = lambda handler: {}  # for any answer; None leaves one out
    line_end: str = "\n"
    event_id: object = str  # of its number
    name: object = lambda event: "message"
    data: object = json.dumps
    opening: object = lambda job: ""
    heartbeat: object = None
    replays: str = "all"  # or "after-cursor" alone, or "never"
    skips: object = lambda task: 0  # events, on resuming
    stays_open: bool = False
    closes_after: int = 0  # events
    cut_after_s: float = 1e9
    on_deserted: object = lambda task: None  # its last subscriber has left
    on_half_a_body: object = lambda handler: None
    gzip: bool = False
    flushes: bool = True
    newest_only: bool = False
    shares_out: bool = False  # each event before the end goes to one subscriber
    holds_s: float = 20.0  # a long poll
    replicas: int = 1
    submit_streams: bool = False
    ids_name_task: bool = False  # so that /v2/feeds/ resumes by Last-Event-ID alone
    log: object = None  # a file, in which work is noted as it starts and ends
    in_memory: tuple = ()  # of each replica: "keys", "jobs", "subscribers" or "events"
    intercept: object = lambda handler: False  # true if it has answered; it may be async


@dataclass
class Task:
    ref: object
    label: str
    replica: int = 0
    taken: dict = field(default_factory=dict)  # who got each event, if they are shared out
    made: float = field(default_factory=trio.current_time)
    events: list = field(default_factory=list)
    stage: str = "queued"
    subscribers: list = field(default_factory=list)
    work: trio.CancelScope = field(default_factory=trio.CancelScope)
    changed: trio.Event = field(default_factory=trio.Event)

    @property
    def ended(self):
        return self.stage not in ("queued", "running")

    @property
    def age(self):
        return trio.current_time() - self.made

    def record(self, stage):
        self.events.append({"n": len(self.events) + 1, "stage": stage})
        self.stage = stage
        self.changed.set()
        self.changed = trio.Event()

    def stop(self):
        self.work.cancel()
        self.record("stopped")


@dataclass
class Key:
    body: bytes
    task: Task | None = None  # None while it is in flight
    error: int | None = None


class Server:
    def __init__(self, habits, url="http://127.0.0.1"):
        self.habits, self.url = habits, url
        self.tasks, self.keys, self.runs, self.requests = {}, {}, Counter(), []
        self.worker = trio.StrictFIFOLock()
        self.target = TARGET.replace("{url}", url) + EXECUTIONS * habits.counted
        self.ports = range(FIRST_PORT, FIRST_PORT + habits.replicas)
        if habits.replicas > 1:
            urls = json.dumps([f"{url}:{port}" for port in self.ports])
            self.target = self.target.replace(f'"{url}"', urls)

    async def run(self, task_status):
        async with trio.open_nursery() as self.nursery:
            task_status.started()
            await trio.sleep_forever()

    async def serve(self, stream, replica=0):
        async with stream:
            with suppress(trio.BrokenResourceError, h11.RemoteProtocolError):
                await Handler(self, stream, replica).run()

    async def work(self, task):
        habits = self.habits
        with task.work:
            async with self.worker if habits.one_worker else nullcontext():
                task.stage = "running"
                self.runs[task.label] += 1
                self.note("start", task)
                for step in range(habits.steps + 1):
                    await trio.sleep(habits.seconds / (habits.steps + 1))
                    task.record("running" if step < habits.steps else habits.last(task))
        self.note("end" if task.stage == "done" else "fail", task)

    def note(self, what, task):
        if self.habits.log:
            with self.habits.log.open("a") as log:
                log.write(f"{what} {task.label}\n")


class Handler:
    """One connection, and its one request."""

    def __init__(self, server, stream, replica):
        self.replica, self.socket = replica, None
        self.server, self.habits, self.stream = server, server.habits, stream
        self.http, self.body, self.unsent = h11.Connection(h11.SERVER), b"", bytearray()
        self.left = trio.Event()  # the client has closed its side
        self.is_replay, self.heard = False, []

    async def run(self):
        while not isinstance(event := self.http.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                if not (data := await self.stream.receive_some()) and self.body:
                    self.habits.on_half_a_body(self)
                self.http.receive_data(data)
            elif isinstance(event, h11.Request):
                self.command, self.path = event.method.decode(), event.target.decode()
                self.headers = {name.decode(): value.decode() for name, value in event.headers}
            elif isinstance(event, h11.Data):
                self.body += event.data
            else:
                return
        self.server.requests.append((trio.current_time(), self))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.notice_leaving)
            await trio.sleep(self.habits.latency_s)
            with suppress(trio.BrokenResourceError):
                await self.route()
                await self.flush()
            nursery.cancel_scope.cancel()

    async def notice_leaving(self):
        with suppress(trio.BrokenResourceError):
            while (data := await self.stream.receive_some()) and self.socket:
                self.socket.receive_data(data)
                self.heard += [getattr(frame, "data", None) for frame in self.socket.events()]
        self.left.set()

    def asks(self, start):
        return f"{self.command} {self.path}".startswith(start)

    @property
    def task(self):
        ref = urlsplit(self.path).path.split("/", 3)[-1]
        task = self.server.tasks.get(ref or self.headers.get("last-event-id", "").split("/")[0])
        return None if task and self.lacks("jobs", task) else task

    def lacks(self, what, task):
        return what in self.habits.in_memory and task.replica != self.replica

    @property
    def label(self):
        return json.loads(self.body).get("label", "") if self.body.startswith(b"{") else ""

    def begin(self, status, kind, **headers):
        headers = {"Content-Type": kind, "Connection": "close", **headers}
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= self.habits.headers(self)
        lines = [
            (name, line)
            for name, value in headers.items()
            for line in (value.split("\n") if value else ())
        ]
        self.unsent += self.http.send(h11.Response(status_code=status, headers=lines))

    def put(self, data):
        self.unsent += self.http.send(h11.Data(data)) if data else b""

    def answer(self, status, body=None, kind="application/json", **headers):
        self.begin(status, kind, **headers)
        content = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
        self.put(content if status != 204 else b"")
        self.unsent += self.http.send(h11.EndOfMessage())
        return True

    async def flush(self):
        unsent, self.unsent = self.unsent, bytearray()
        await self.stream.send_all(unsent)

    async def route(self):
        answered = self.habits.intercept(self)
        if await answered if inspect.isawaitable(answered) else answered:
            return
        if self.command == "OPTIONS":
            self.answer(204)
        elif self.command != "GET":
            await self.submit()
        elif self.asks("GET /runs/"):
            self.answer(200, {"n": self.server.runs[self.path.removeprefix("/runs/")]})
        elif self.task and self.asks("GET /v2/tasks/"):
            self.answer(200, {"stage": self.task.stage, "serverTime": trio.current_time()})
        elif self.task and self.asks("GET /v2/feeds/"):
            await self.subscribe(self.task, self.feed)
        elif self.task and self.asks("GET /v2/polls/"):
            await self.subscribe(self.task, self.poll)
        elif self.task and self.asks("GET /v2/sockets/"):
            await self.subscribe(self.task, self.push)
        else:
            self.answer(self.habits.unknown)

    def make(self, key):
        server = self.server
        task = Task(self.habits.job_id(len(server.tasks) + 1, key), self.label, self.replica)
        server.tasks[str(task.ref)] = task
        server.nursery.start_soon(server.work, task)
        return task

    async def submit(self):
        habits, keys = self.habits, self.server.keys
        name = self.headers.get("idempotency-key") or uuid4()
        name = f"{name}@{self.replica}" if "keys" in habits.in_memory else name
        self.is_replay = name in keys
        key = keys.setdefault(name, Key(self.body))
        if not self.is_replay:
            key.task = await habits.accept(self, name)
            if key.task and self.http.our_state is h11.SEND_RESPONSE:
                await self.reply(habits.created, key.task)
        elif key.body != self.body:
            self.answer(habits.mismatch)
        elif key.error:
            self.answer(key.error)
        elif not key.task or key.task.age < habits.in_flight_s:
            self.answer(409)
        else:
            await self.reply(habits.replayed, key.task)

    async def reply(self, status, task):
        if self.habits.submit_streams:
            await self.subscribe(task, self.feed)
        else:
            self.describe(status, task)

    def describe(self, status, task):
        body = {"task": {"ref": task.ref, "feed": f"{self.server.url}/v2/feeds/{task.ref}"}}
        self.answer(status, body, Location=f"/v2/tasks/{task.ref}?api-version=2024-01-01")

    async def subscribe(self, task, serve):
        task.subscribers.append(self)
        async with trio.open_nursery() as nursery:

            async def feed():
                with suppress(trio.BrokenResourceError), trio.move_on_after(cut_after_s):
                    await serve(task)
                nursery.cancel_scope.cancel()

            cut_after_s = self.habits.cut_after_s
            nursery.start_soon(feed)
            await self.left.wait()
            nursery.cancel_scope.cancel()
        task.subscribers.remove(self)
        hung_up = self.left.is_set() and self.http.our_state is not h11.MUST_CLOSE
        if hung_up and not (task.subscribers or task.ended):
            self.habits.on_deserted(task)

    def id_of(self, task, event):
        name = self.habits.event_id(event["n"])
        return f"{task.ref}/{name}" if name and self.habits.ids_name_task else name

    def first_event(self, task):
        habits, query = self.habits, parse_qs(urlsplit(self.path).query)
        cursor = query.get("from", [self.headers.get("last-event-id")])[0]
        if self.lacks("events", task):
            return len(task.events)
        if habits.replays == "never" or (habits.replays == "after-cursor" and not cursor):
            return len(task.events) - task.ended  # from now, but always with the end
        ids = [self.id_of(task, event) for event in task.events]
        at = ids.index(cursor) + 1 + habits.skips(task) if cursor and cursor in ids else 0
        return min(at, len(task.events) - task.ended)

    async def news(self, task):
        """This subscriber's events, and None whenever it has waited."""
        habits, at, deaf = self.habits, self.first_event(task), False
        while not (task.ended and at == len(task.events)) or habits.stays_open:
            if at < len(task.events) and (task.subscribers[-1] is self or not habits.newest_only):
                shared = habits.shares_out and not task.ended
                turn = task.subscribers[at % len(task.subscribers)]
                if not deaf and not (shared and task.taken.setdefault(at, turn) is not self):
                    yield task.events[at]
                at += 1
            else:
                deaf = self.lacks("subscribers", task)
                with trio.move_on_after(0.1 if habits.heartbeat else 1e9):
                    await task.changed.wait()
                yield None
        if deaf:
            await trio.sleep_forever()

    async def poll(self, task):
        """Answers with the first event that it has, or with all those that are there by then."""
        items = []
        with trio.move_on_after(self.habits.holds_s) as holding:
            async with aclosing(self.news(task)) as news:
                async for event in news:
                    if event:
                        items.append(event)
                        holding.deadline = trio.current_time() + 1e-6
        last = items[-1] if items else None
        items = [json.loads(self.habits.data(item)) for item in items]
        self.answer(200, {"items": items, "next": last and last["n"], "last": last})
        await self.flush()

    def accept_socket(self):
        self.socket = wsproto.WSConnection(wsproto.ConnectionType.SERVER)
        headers = [(name.encode(), text.encode()) for name, text in self.headers.items()]
        self.socket.initiate_upgrade_connection(headers, self.path)
        list(self.socket.events())
        self.frame(frames.AcceptConnection())

    def frame(self, frame):
        self.unsent += self.socket.send(frame)

    async def push(self, task):
        habits = self.habits
        self.accept_socket()
        await self.flush()
        async with aclosing(self.news(task)) as news:
            async for event in news:
                if event or habits.heartbeat:
                    self.frame(frames.Message(habits.data(event) if event else habits.heartbeat()))
                    await self.flush()
        self.frame(frames.CloseConnection(1000))
        await self.flush()

    async def feed(self, task):
        habits, sent = self.habits, 0
        wanted = habits.gzip and "gzip" in self.headers["accept-encoding"]
        self.packer = zlib.compressobj(wbits=31) if wanted else None
        encoding = "gzip" if wanted else None
        self.begin(200, "text/event-stream", Content_Encoding=encoding, Task=str(task.ref))
        await self.write(habits.opening(task))
        async with aclosing(self.news(task)) as news:
            async for event in news:
                if not event:
                    await self.write(habits.heartbeat() if habits.heartbeat else "")
                    continue
                numbered = f"id: {name}\n" if (name := self.id_of(task, event)) else ""
                text = f"{numbered}event: {habits.name(event)}\ndata: {habits.data(event)}\n\n"
                await self.write(text)
                if (sent := sent + 1) == habits.closes_after:
                    break
        self.put(self.packer.flush() if self.packer else b"")
        self.unsent += self.http.send(h11.EndOfMessage())
        await self.flush()

    async def write(self, text):
        data = text.replace("\n", self.habits.line_end).encode()
        if self.packer and data:
            data = self.packer.compress(data)
            data += self.packer.flush(zlib.Z_SYNC_FLUSH) if self.habits.flushes else b""
        self.put(data)
        await self.flush()


@contextmanager
def varied_api(tls=None, **habits):
    """On a real port and the real clock, in a thread."""
    started, stop, servers = Event(), Event(), []

    async def main():
        (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
        url = f"http{'s' * bool(tls)}://127.0.0.1:{listener.socket.getsockname()[1]}"
        listener = trio.SSLListener(listener, tls, https_compatible=True) if tls else listener
        async with trio.open_nursery() as nursery:
            servers.append(Server(Habits(**habits), url))
            await nursery.start(servers[0].run)
            nursery.start_soon(trio.serve_listeners, servers[0].serve, [listener])
            started.set()
            await trio.to_thread.run_sync(stop.wait)
            nursery.cancel_scope.cancel()

    thread = Thread(target=partial(trio.run, main))
    thread.start()
    try:
        assert started.wait(30)
        yield servers[0]
    finally:
        stop.set()
        thread.join()
