"""Runs `chaoslab init` for the tests, and a job API that says whatever a test has it say."""

import json
import socket
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import trio
from quart import request
from quart_trio import QuartTrio

from chaoslab_server import hosted
from lab.features.check.checking import check, on_virtual_clock
from lab_runs import chaoslab

URL = "http://127.0.0.1:9"  # no connection goes to this port


@dataclass
class Drafted:
    status: int
    said: str
    text: str

    @property
    def file(self):
        return tomllib.loads(self.text)

    def __getitem__(self, table):
        return self.file[table]

    def check(self, api):
        with on_virtual_clock(api):
            return check(self.text)

    def __repr__(self):
        return f"{self.said}\n{self.text}"


def init(*arguments, api=None):
    """Drafts a file in the working folder. Every address leads to `api`."""
    out = Path("target.toml")
    with on_virtual_clock(api or ScriptedApi()):
        done = chaoslab("init", *arguments)
    text = out.read_text() if out.exists() else ""
    out.unlink(missing_ok=True)
    return Drafted(done.returncode, done.stdout + done.stderr, text)


def post(path="/jobs", body='{"prompt": "hello"}'):
    return f"curl {URL}{path} --json '{body}'"


@dataclass
class ScriptedApi:
    """Answers any write with `accept`. A route is a list of (seconds, answer), or ("sse", list).

    ID stands for the job's. A key is honoured, and refused with another body.
    """

    accept: object = None
    routes: dict = field(default_factory=dict)
    asked: list = field(default_factory=list)
    jobs: dict = field(default_factory=dict)

    async def run(self, task_status):
        app, self._keys = QuartTrio(__name__), {}
        app.config["RESPONSE_TIMEOUT"] = None
        app.before_request(self._answer)
        async with hosted(app) as self._serve_connection, trio.open_nursery() as self.nursery:
            task_status.started()
            await trio.sleep_forever()

    async def serve(self, stream):
        if not hasattr(stream, "socket"):
            stream.socket = SimpleNamespace(family=socket.AF_UNIX, getpeername=str, getsockname=str)
        await self._serve_connection(stream)

    async def _answer(self):
        await trio.sleep(0.001)
        body = await request.get_data(as_text=True)
        self.asked.append(SimpleNamespace(url=request.url, body=body, headers=request.headers))
        call = json.loads(body) if "jsonrpc" in body else {}
        name = f"{call['method']} {json.dumps(call['params'])}" if call else request.path
        for job in self.jobs:
            if route := self.routes.get(name.replace(job, "ID")):
                return self._say(route, job)
        if request.method == "GET" or not self.accept:
            return self.routes.get(name) or ({"error": "not found"}, 404)
        if call and "start" not in call["method"]:
            return {"jsonrpc": "2.0", "id": call["id"], "error": {"code": -32601}}
        key, sent = request.headers.get("Idempotency-Key"), call.get("params", body)
        job, first = self._keys.setdefault(key, (f"j{len(self.jobs) + 1001}", sent))
        self.jobs.setdefault(job, trio.current_time())
        return self._say(self.accept, job) if first == sent else ({"error": "used"}, 422)

    def _say(self, script, job):
        def filled(answer):
            return json.loads(json.dumps(answer).replace("ID", job))

        began = self.jobs[job]
        if isinstance(script, list):
            script = [each for at, each in script if began + at <= trio.current_time()][-1]
        if not (isinstance(script, tuple) and isinstance(script[0], str)):
            return tuple(filled(script)) if isinstance(script, tuple) else filled(script)

        async def events(after):
            for number, (at, *name, data) in enumerate(script[1], 1):
                if number > after or number == len(script[1]):
                    await trio.sleep_until(began + at)
                    text = data if isinstance(data, str) else json.dumps(filled(data))
                    head = f"id: {number}\n" + "".join(f"event: {each}\n" for each in name)
                    yield f"{head}data: {text}\n\n" if script[0] == "sse" else f"{text}\n"

        kind = "text/event-stream" if script[0] == "sse" else "application/x-ndjson"
        return events(int(request.headers.get("Last-Event-ID", 0))), 200, {"Content-Type": kind}


def states(*words, key="status", every=2):
    return [(every * number, {key: word}) for number, word in enumerate(words)]
