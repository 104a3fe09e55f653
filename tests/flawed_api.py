"""A job API with one flaw or habit at a time, and its own ledger of what really ran.

It speaks HTTP on any Trio stream, so that it serves the virtual clock and real sockets alike.
"""

import gzip
import json
import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import parse_qs, urlsplit

import h11
import trio

# What a sound API may do.
HABITS = {
    "none": "",
    "gzip": "compresses its answers, and spells its stream's type in capitals",
    "rate-limit": "allows five requests a second",
    "late-404": "does not find a job in its first second and a half",
    "refuses-ended": "answers 400 to a subscriber once the job is over",
    "closes-silently": "closes the stream at the job's end, and does not say how it ended",
    "flaky-500": "fails every other new key once, before it has done anything",
    "key-as-id": "honours keys, and uses each as its job's ID",
    "one-worker": "runs one job at a time",
    "redirects": "sends each submit on with a 307",
    "limit-503": "allows five requests a second, and answers the rest with a bare 503",
    "limit-403": "allows five requests a second, and answers the rest with 403 and Retry-After",
}
FLAWS = {
    "no-key": "ignores keys",
    "key-race": "stores a key only once its submit is over",
    "short-key": "keeps a key for a second",
    "times-out": "ignores keys, and answers 503 to a first submit, whose job goes on",
    "echoes-key": "uses the key as the ID, and runs the work at every submit",
    "abort-orphans-key": "forgets the key of a submit whose caller left",
    "drop-cancels": "cancels a job when its last subscriber leaves",
    "drop-stalls": "stops a job for good when its last subscriber leaves",
    "forgets": "loses every other job halfway",
    "stores-500": "keeps a passing 500 as the key's answer",
    "bare-replay": "leaves the Location out of a replayed answer",
    "lying-stream": "says on the stream that every other job is done, which then fails",
    "repeat-cancels": "cancels a running job whose key comes again",
    "changes-its-mind": "calls every other job cancelled, and three seconds later printed",
    "redirects-no-key": "ignores keys, and sends each submit on with a 307",
    "echoes-slowly": "is as echoes-key, with one worker that counts its work when that is over",
    "reruns": "answers a repeat with the first job, and runs the work again",
    "redelivers": "hands every job to a second worker",
    "skips-work": "calls every other job done, without doing it",
}
# No request or answer differs from those of a sound API.
ONLY_IN_THE_LEDGER = ("reruns", "redelivers", "skips-work")

LIMITS = {
    "rate-limit": (429, {}, {"Retry-After": "1"}),
    "limit-503": (503, {}),
    "limit-403": (403, {}, {"Retry-After": "1"}),
}
KEYLESS = ("no-key", "times-out", "echoes-key", "echoes-slowly", "redirects-no-key")

TARGET = """
base_url = "{url}"
job_timeout = "{job_timeout}s"
[submit]
path = "/prints"
body = {{ ticket = "{{operation}}" }}
job_id = "id"
[status]
url = "header:Location"
state = "phase"
succeeded = ["printed"]
failed = ["cancelled"]
[events]
path = "/prints/{{job_id}}/live"
state = "phase"
"""
EXECUTIONS = """
[executions]
path = "/ledger?ticket={operation}"
count = "runs"
"""


@dataclass
class Print:
    id: str
    ticket: str
    born: float
    unlucky: bool  # every other job, and never the first
    phase: str = "waiting"
    asked_at: float = field(default_factory=trio.current_time)
    stalled: bool = False
    was_cancelled: bool = False
    subscribers: int = 0
    changed: trio.Event = field(default_factory=trio.Event)

    @property
    def is_over(self):
        return self.phase in ("printed", "cancelled")

    def cancel(self):
        self.was_cancelled = True
        self.enter("cancelled")

    def enter(self, phase):
        self.phase, changed, self.changed = phase, self.changed, trio.Event()
        changed.set()


class FlawedApi:
    def __init__(self, kind="none", submit_s=0.0, job_s=3.0, declines_every=0):
        assert kind in HABITS | FLAWS
        self.kind, self.submit_s, self.job_s = kind, submit_s, job_s
        # Such jobs fail by themselves, as a card may.
        self.declines = lambda number: declines_every and number % declines_every == 0
        self.most_at_once = math.inf  # a job that finds so many running fails
        self.reaps_after = math.inf  # a job that nobody has asked about for so long is cancelled
        self.needs_subscriber = False  # or the job waits
        self._lengths = []  # of the next jobs, in place of `job_s`
        self.runs = Counter()  # the ledger, by ticket
        self.made = []
        self.requests = []  # when each came, and its path
        self.aborts = 0
        self.pause = None  # from when to when every request gets 429, and what Retry-After says
        self._jobs, self._keys, self._numbers = {}, {}, count(1)
        self._workers = trio.CapacityLimiter(
            1 if kind in ("one-worker", "echoes-slowly") else math.inf
        )
        self._this_second = Counter()

    def use_two_workers_for(self, lengths):
        self._workers.total_tokens, self._lengths = 2, lengths

    def target(self, url, *, executions, job_timeout=40):
        return TARGET.format(url=url, job_timeout=job_timeout) + EXECUTIONS * executions

    async def run(self, task_status=trio.TASK_STATUS_IGNORED):
        async with trio.open_nursery() as self.nursery:
            task_status.started()
            await trio.sleep_forever()

    async def serve(self, stream):
        connection = _Connection(stream)
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError, h11.ProtocolError):
            async with stream, trio.open_nursery() as nursery:
                nursery.start_soon(connection.read)
                async for head, body in connection.requests:
                    await self._answer(connection, head, body)
                nursery.cancel_scope.cancel()

    async def _answer(self, connection, head, body):
        url, now = urlsplit(head.target.decode()), trio.current_time()
        self.requests.append((now, url.path))
        self._this_second[int(now)] += 1
        connection.gzip = self.kind == "gzip"
        if self.pause and self.pause[0] <= now < self.pause[1]:
            return await connection.reply(429, {}, {"Retry-After": self.pause[2]})
        if self.kind in LIMITS and self._this_second[int(now)] > 5:
            return await connection.reply(*LIMITS[self.kind])
        if self.kind.startswith("redirects") and url.path == "/prints":
            return await connection.reply(307, {}, {"Location": "/prints/"})
        if url.path == "/ledger":
            return await connection.reply(
                200, {"runs": self.runs[parse_qs(url.query)["ticket"][0]]}
            )
        if head.method == b"POST":
            key = dict(head.headers).get(b"idempotency-key", b"").decode()
            return await connection.reply(*await self._submit(connection, key, json.loads(body)))
        _, _, name, *live = url.path.split("/")
        job = self._jobs.get(name)
        if not job or (self.kind == "late-404" and now < job.born + 1.5):
            return await connection.reply(404, {})
        job.asked_at = now
        if live:
            return await self._stream(connection, job)
        return await connection.reply(200, {"phase": job.phase})

    async def _submit(self, connection, key, body):
        kind, ticket = self.kind, body["ticket"]
        known = None if kind in KEYLESS else self._keys.get(key)
        if kind == "short-key" and isinstance(known, Print):
            known = known if trio.current_time() < known.born + 1 else None
        if isinstance(known, Print):
            self.runs[ticket] += kind == "reruns"
            if kind == "repeat-cancels" and not known.is_over:
                known.cancel()
            return _accepted(known, located=kind != "bare-replay")
        if known in (409, 500):
            return known, {}
        if kind.endswith("-500") and known is None and next(self._numbers) % 2 == 0:
            self._keys[key or None] = 500 if kind == "stores-500" else "free"
            return 500, {}
        if key and kind != "key-race":
            self._keys[key] = 409
        await trio.sleep(self.submit_s)
        self.aborts += connection.left.is_set()
        first = not any(job.ticket == ticket for job in self.made)
        job = self._start(ticket, key if kind.startswith(("echoes", "key-as-id")) else "")
        if kind == "abort-orphans-key" and connection.left.is_set():
            self._keys.pop(key, None)
        elif key:
            self._keys[key] = job
        return (503, {}) if kind == "times-out" and first and job.unlucky else _accepted(job)

    def _start(self, ticket, name):
        number = len(self.made) + 1
        job = Print(name or f"p{number}", ticket, trio.current_time(), unlucky=number % 2 == 0)
        self._jobs.setdefault(job.id, job)
        self.made.append(job)
        self.nursery.start_soon(self._work, job, number)
        return job

    async def _work(self, job, number):
        kind, length = self.kind, self._lengths.pop(0) if self._lengths else self.job_s
        crowded = self._workers.borrowed_tokens >= self.most_at_once
        async with self._workers:
            skipped = kind == "skips-work" and job.unlucky
            self.runs[job.ticket] += not skipped and kind != "echoes-slowly"
            for step in range(4):
                if job.is_over or job.stalled:
                    return
                job.enter("printing")
                await trio.sleep(length / 4)
                if self.reaps_after < trio.current_time() - job.asked_at and not job.subscribers:
                    job.cancel()
                while self.needs_subscriber and not job.subscribers and not job.stalled:
                    with trio.move_on_after(0.5):
                        await job.changed.wait()
                self.runs[job.ticket] += kind == "redelivers" and step == 2
                if kind == "forgets" and job.unlucky:
                    job.stalled = True
                    del self._jobs[job.id]
                    job.enter("printing")
        self.runs[job.ticket] += kind == "echoes-slowly"
        if kind == "changes-its-mind" and job.unlucky:
            job.enter("cancelled")
            await trio.sleep(3)
            job.enter("printed")
        declined = crowded or self.declines(number)
        if not (job.is_over or job.stalled):
            fails = declined or (kind == "lying-stream" and job.unlucky)
            job.enter("cancelled" if fails else "printed")

    async def _stream(self, connection, job):
        if self.kind == "refuses-ended" and job.is_over:
            return await connection.reply(400, {})
        media = "Text/Event-Stream" if self.kind == "gzip" else "text/event-stream"
        await connection.send(h11.Response(status_code=200, headers=[("Content-Type", media)]))
        job.subscribers += 1
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._tell, connection, job, nursery.cancel_scope)
            await connection.left.wait()
            nursery.cancel_scope.cancel()
        job.subscribers -= 1
        if not (job.subscribers or job.is_over):
            job.stalled |= self.kind == "drop-stalls"
            if self.kind == "drop-cancels":
                job.cancel()
        return await connection.send(h11.EndOfMessage())

    async def _tell(self, connection, job, scope):
        with suppress(trio.BrokenResourceError):
            while job.id in self._jobs and not (job.is_over and self.kind == "closes-silently"):
                changed, phase = job.changed, job.phase
                said = "printed" if self.kind == "lying-stream" and job.is_over else phase
                await connection.send(h11.Data(f'data: {{"phase": "{said}"}}\n\n'.encode()))
                if phase in ("printed", "cancelled"):
                    break
                with trio.move_on_after(10):
                    await changed.wait()
        scope.cancel()


def _accepted(job, located=True):
    return 202, {"id": job.id}, {"Location": f"/prints/{job.id}"} if located else {}


class _Connection:
    """It reads on while it answers, and so knows when its caller has left."""

    def __init__(self, stream):
        self.left = trio.Event()
        self.gzip = False
        self._stream = stream
        self._http = h11.Connection(h11.SERVER)
        self._arrived, self.requests = trio.open_memory_channel(1)

    async def read(self):
        head, body = None, b""
        with self._arrived, suppress(trio.BrokenResourceError, h11.ProtocolError):
            while data := await self._stream.receive_some():
                self._http.receive_data(data)
                while (event := self._http.next_event()) not in (h11.NEED_DATA, h11.PAUSED):
                    if isinstance(event, h11.Request):
                        head, body = event, b""
                    elif isinstance(event, h11.Data):
                        body += event.data
                    else:
                        self._arrived.send_nowait((head, body))
        self.left.set()

    async def reply(self, status, document, headers=None):
        body = json.dumps(document).encode()
        headers = {"Cache-Control": "no-store", **(headers or {})}
        if self.gzip:
            body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
        head = h11.Response(
            status_code=status, headers=[*headers.items(), ("Content-Length", str(len(body)))]
        )
        await self.send(head, h11.Data(body), h11.EndOfMessage())

    async def send(self, *events):
        data = b"".join(map(self._http.send, events))
        if self._http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            self._http.start_next_cycle()
        with suppress(trio.BrokenResourceError):
            await self._stream.send_all(data)
