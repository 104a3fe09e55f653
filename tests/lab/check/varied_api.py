"""A job API with many habits to choose from, most of them harmless."""

import json
import threading
import time
import zlib
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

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
failed = ["crashed"]
[events]
path = "/v2/feeds/{job_id}"
state = "stage"
"""


@dataclass
class Habits:
    seconds: float = 2.0
    steps: int = 8  # events before the end
    last: str = "done"
    one_worker: bool = False
    job_id: object = lambda number: str(uuid4())
    created: int = 202
    replayed: int = 202
    in_flight_s: float = 0.0
    mismatch: int = 422
    unknown: int = 404
    line_end: str = "\n"
    event_id: object = str  # of its number
    name: object = lambda event: "message"
    data: object = json.dumps
    opening: object = lambda job: ""
    heartbeat: object = None
    replays: str = "all"  # or "after-cursor" alone, or "never"
    stays_open: bool = False
    closes_after: int = 0  # events
    gzip: bool = False
    flushes: bool = True
    newest_only: bool = False
    intercept: object = lambda handler: False  # true if it has answered
    tls: object = None


@dataclass
class Task:
    ref: object
    body: bytes
    made: float = field(default_factory=time.monotonic)
    events: list = field(default_factory=list)
    stage: str = "queued"
    newest: object = None

    @property
    def ended(self):
        return self.stage not in ("queued", "running")


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, habits):
        super().__init__(("127.0.0.1", 0), Handler)
        self.habits, self.tasks, self.keys = habits, {}, {}
        self.lock, self.worker, self.stopped = threading.Lock(), threading.Lock(), threading.Event()
        if habits.tls:
            self.socket = habits.tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.url = f"http{'s' * bool(habits.tls)}://127.0.0.1:{self.server_port}"
        self.target = TARGET.replace("{url}", self.url)

    def handle_error(self, request, client_address):
        with suppress(OSError):  # subscribers hang up
            raise

    def work(self, task):
        habits = self.habits
        with self.worker if habits.one_worker else nullcontext():
            task.stage = "running"
            for step in range(habits.steps + 1):
                if self.stopped.wait(habits.seconds / (habits.steps + 1)):
                    return
                stage = "running" if step < habits.steps else habits.last
                task.events.append({"n": step + 1, "stage": stage})
                task.stage = stage


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=None, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
        self.begin(status, "application/json", **headers)
        self.wfile.write(content if status != 204 else b"")
        return True

    def begin(self, status, kind, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def do_POST(self):
        server, habits = self.server, self.server.habits
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        if habits.intercept(self):
            return
        key = self.headers["Idempotency-Key"] or uuid4()
        with server.lock:
            if is_new := key not in server.keys:
                task = Task(habits.job_id(len(server.tasks) + 1), self.body)
                server.keys[key] = server.tasks[str(task.ref)] = task
                threading.Thread(target=server.work, args=[task], daemon=True).start()
            task = server.keys[key]
        if task.body != self.body:
            self.answer(habits.mismatch)
        elif not is_new and time.monotonic() < task.made + habits.in_flight_s:
            self.answer(409)
        else:
            self.answer(
                habits.created if is_new else habits.replayed,
                {"task": {"ref": task.ref, "feed": f"{server.url}/v2/feeds/{task.ref}"}},
                Location=f"/v2/tasks/{task.ref}?api-version=2024-01-01",
            )

    def do_GET(self):
        habits, url = self.server.habits, urlsplit(self.path)
        if habits.intercept(self):
            return
        route, _, ref = url.path.removeprefix("/v2/").partition("/")
        task = self.server.tasks.get(ref)
        if task is None or route not in ("tasks", "feeds"):
            self.answer(habits.unknown)
        elif route == "tasks":
            self.answer(200, {"stage": task.stage, "serverTime": time.time()})
        else:
            self.feed(task, parse_qs(url.query).get("from", [self.headers["Last-Event-ID"]])[0])

    def feed(self, task, cursor):
        habits, sent, task.newest = self.server.habits, 0, self
        ids = [habits.event_id(number + 1) for number in range(habits.steps + 1)]
        at = ids.index(cursor) + 1 if cursor and cursor in ids else 0
        if habits.replays == "never" or (habits.replays == "after-cursor" and not cursor):
            at = min(len(task.events), habits.steps)  # from now, but always with the end
        self.begin(200, "text/event-stream", **self.choose_encoding())
        self.write(habits.opening(task))
        while (at <= habits.steps or habits.stays_open) and not self.server.stopped.is_set():
            if at < len(task.events) and (task.newest is self or not habits.newest_only):
                event = task.events[at]
                numbered = f"id: {ids[at]}\n" if ids[at] else ""
                self.write(f"{numbered}event: {habits.name(event)}\ndata: {habits.data(event)}\n\n")
                at, sent = at + 1, sent + 1
                if sent == habits.closes_after:
                    break
            else:
                time.sleep(0.03)
                self.write(habits.heartbeat() if habits.heartbeat else "")
        if self.packer:
            self.wfile.write(self.packer.flush())

    def choose_encoding(self):
        wanted = self.server.habits.gzip and "gzip" in self.headers["Accept-Encoding"]
        self.packer = zlib.compressobj(wbits=31) if wanted else None
        return {"Content-Encoding": "gzip"} if wanted else {}

    def write(self, text):
        habits = self.server.habits
        data = text.replace("\n", habits.line_end).encode()
        if self.packer and data:
            data = self.packer.compress(data)
            data += self.packer.flush(zlib.Z_SYNC_FLUSH) if habits.flushes else b""
        self.wfile.write(data)


@contextmanager
def varied_api(**habits):
    with Server(Habits(**habits)) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.05])
        thread.start()
        try:
            yield server
        finally:
            server.stopped.set()
            server.shutdown()
            thread.join()
