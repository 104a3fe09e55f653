"""The lab starts, kills and restarts a target's own server, and leaves nothing behind."""

import json
import socket
import sys
from urllib.request import ProxyHandler, build_opener

import pytest
import trio

from chaoslab.errors import LabError, UsageError
from chaoslab.runtime.sockets import free_port
from chaoslab.systems.target.deployment import deployment_of, started
from chaoslab.systems.target.execution_log import reader_of
from chaoslab.target_file.load import load_target

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="`start` needs process groups")

SERVER = """
import os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(os.getpid()).encode())

HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
FILE = """
base_url = {urls}
start = {start}
start_timeout = "{timeout}"
[submit]
path = "/jobs"
job_id = "id"
body = {{ name = "{{operation}}" }}
[status]
path = "/jobs/{{job_id}}"
state = "state"
succeeded = "done"
"""


def serving(port):
    return [sys.executable, "server.py", str(port)]


def described(folder, ports, start, timeout="30s", more=""):
    (folder / "server.py").write_text(SERVER)
    urls = [f"http://127.0.0.1:{port}" for port in ports]
    text = FILE.format(urls=json.dumps(urls), start=json.dumps(start), timeout=timeout)
    (folder / "api.toml").write_text(text + more)
    return load_target(str(folder / "api.toml"))


def process_at(port):
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}", timeout=10) as answer:
            return int(answer.read())
    except OSError:
        return None


def test_a_restart_gives_every_replica_a_new_process(tmp_path):
    first = free_port()
    ports = [first, next(port for port in iter(free_port, None) if port != first)]
    # A shell in between must not keep its child from the kill.
    wrapped = ["sh", "-c", '"$@"; true', "sh", *serving(ports[1])]
    target = described(tmp_path, ports, [serving(ports[0]), wrapped])
    with started(target):
        with started(target):
            before = [*map(process_at, ports)]
        deployment = deployment_of(target)
        trio.run(deployment.crash)
        trio.run(deployment.crash)
        trio.run(deployment.recover)
        assert [*map(process_at, ports)] == [None, None]
        trio.run(deployment.recover)
        after = [*map(process_at, ports)]
        trio.run(deployment.crash)
        trio.run(deployment.restore)
        assert len({*before, *after, *map(process_at, ports)} - {None}) == 6
    assert [*map(process_at, ports), deployment_of(target)] == [None] * 3


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (["no-such-program"], "cannot run no-such-program: No such file"),
        (["sh", "-c", "echo bad ${API_TOKEN}; exit 4"], r"(?s)status 4.*bad \$\{API_TOKEN\}"),
        (["sleep", "30"], "nothing listened at http://127.0.0.1"),
    ],
)
def test_a_server_that_does_not_come_up_says_why(tmp_path, monkeypatch, start, message):
    monkeypatch.setenv("API_TOKEN", "very-secret")
    target = described(tmp_path, [free_port()], start, "1s" if "sleep" in start else "30s")
    with pytest.raises(UsageError, match=message), started(target):
        pass


def test_a_server_that_the_lab_did_not_start_is_never_taken_for_its_own(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        target = described(tmp_path, [port], serving(port))
        with pytest.raises(UsageError, match="something already listens"), started(target):
            pass


def test_a_server_that_outlives_the_kill_is_no_restart(tmp_path, monkeypatch):
    monkeypatch.setattr("chaoslab.systems.target.deployment._GONE_WITHIN_S", 0.2)
    port = free_port()
    target = described(tmp_path, [port], serving(port))
    with started(target):
        trio.run(deployment_of(target).crash)
        with socket.create_server(("127.0.0.1", port)), pytest.raises(LabError, match="still"):
            trio.run(deployment_of(target).crash)


def test_work_that_began_before_a_restart_counts_though_the_log_is_begun_anew(tmp_path):
    port, log = free_port(), tmp_path / "work.log"
    more = '[executions]\nfile = "work.log"\nstarted = "start {operation}"\n'
    target = described(tmp_path, [port], serving(port), more=more)

    async def restart():
        reader = reader_of(target.executions)
        log.write_text("an earlier line\nstart chaoslab-a-1\n")
        await deployment_of(target).crash()
        log.write_text("start chaoslab-a-1\n")
        return reader.read("chaoslab-a-1").started

    with started(target):
        assert trio.run(restart) == 2
