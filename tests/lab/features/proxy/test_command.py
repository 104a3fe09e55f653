"""What the command sees, stores and refuses."""

import json
import socket
import subprocess
from contextlib import closing

import pytest
import trio
from wsproto import ConnectionType, WSConnection, events

from chaoslab.errors import UsageError
from chaoslab.features.proxy.launch import proxy_until_stopped
from chaoslab.store.run_folder import RunFolder
from lab.features.proxy.running import TOKEN, scenario, until
from lab.features.proxy.shop import TARGET
from lab_runs import CHAOSLAB, chaoslab, fault

pytestmark = pytest.mark.wall_clock

REFERENCE = """
base_url = "{url}"
submit = {{ path = "/jobs", job_id = "jobId" }}
status = {{ url = "header:Location", state = "status", succeeded = "completed" }}
websocket = {{ path = "/jobs/{{job_id}}/socket" }}
[long_poll]
path = "/jobs/{{job_id}}/poll?after={{cursor}}"
items = "events"
cursor = "eventId"
"""


def test_one_key_with_two_jobs_is_confirmed_and_no_secret_is_kept(start, shop):
    shop.obeys_keys = False
    proxy = start()
    secrets = ["key-of-the-app", "body-of-the-app", "query-of-the-app", "cookie-of-the-app", TOKEN]
    key, body, query, cookie, _ = secrets
    for _ in range(2):
        proxy.submit(key, json.dumps({"card": body}))
    path = f"/%1b[2J[bold]<script>/{key}/{cookie}/{TOKEN}?a={query}"
    proxy.ask("GET", path, headers={"Cookie": f"id={cookie}"})
    assert proxy.stop() == 1
    assert (proxy.metrics["duplicate_jobs"], proxy.metrics["suspected_duplicate_jobs"]) == (1, 0)
    assert "Confirmed: one key gave 2 jobs" in proxy.log
    assert "/\\x1b[2J[bold]<script>/{key}/[cookie]/" in proxy.log
    files = {file.name: file.read_text() for file in proxy.out.iterdir()}
    everything = "".join([proxy.log, proxy.summary, *files.values()])
    assert [text for text in (*secrets, "\x1b") if text in everything] == []

    (proxy.out / "report.html").unlink()
    assert chaoslab("report", proxy.out).returncode == 1
    assert {file.name: file.read_text() for file in proxy.out.iterdir()} == files
    with pytest.raises(UsageError, match="`chaoslab proxy`"):
        RunFolder.open(proxy.out)


def test_a_result_is_fetched_only_when_its_end_gets_through(start, shop):
    proxy = start(scenario(patience="2s"))
    polled, lost, listed, other = (proxy.submit(body=str(number)) for number in range(4))
    for job in (polled, lost):
        proxy.ask("GET", f"/orders/{job}")
    proxy.fire("lost-response")
    shop.finished.set()
    with pytest.raises(ConnectionResetError):
        proxy.ask("GET", f"/orders/{lost}")
    proxy.control("/heal")
    proxy.ask("HEAD", f"/orders/{polled}")
    assert proxy.seen("fetched") == 0
    proxy.ask("GET", f"/orders/{polled}", headers={"Accept-Encoding": "gzip"})
    proxy.ask("GET", f"/download?order={other}")

    def outcomes():
        return [job["outcome"] for job in proxy.control("/seen")["jobs"]]

    until(lambda: outcomes() == ["fetched", "never_fetched", "never_fetched", "unknown"])
    assert listed.encode() in proxy.ask("GET", "/orders").body
    assert outcomes() == ["fetched", "unknown", "unknown", "unknown"]
    (fault,) = proxy.control("/seen")["faults"]
    assert (fault["exposed"], fault["discarded"], fault["discarded_submits"]) == (1, 1, 0)


def test_a_status_route_that_refuses_the_proxy_leaves_the_result_unknown(start):
    proxy = start(env={"LAB_TOKEN": "a-stranger"})
    proxy.submit()
    until(lambda: proxy.seen("unknown"))
    until(lambda: "answered the proxy with 403" in proxy.log)
    assert "secret-error-body" not in proxy.log + str(proxy.control("/seen"))


def test_ends_are_seen_on_a_websocket_a_long_poll_and_a_linked_status(start, tmp_path):
    command = [*CHAOSLAB, "serve", "--port", "0", "--db", tmp_path / "jobs.db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[1].removesuffix("/jobs")
            proxy = start(target=REFERENCE.format(url=url))
            bodies = (json.dumps({"duration": 0.2, "reference": name}) for name in "abc")
            a, b, c = (
                json.loads(proxy.ask("POST", "/jobs", body).body)["jobId"] for body in bodies
            )
            follow_socket(proxy, f"/jobs/{a}/socket")
            until(lambda: b"completed" in proxy.ask("GET", f"/jobs/{b}/poll?after=1").body)
            until(lambda: b"completed" in proxy.ask("GET", f"/jobs/{c}").body)
            assert proxy.stop() == 0
        finally:
            server.kill()
    routes = [job["reason"].split(",")[0] for job in proxy.result["jobs"]]
    assert routes == ["through the WebSocket", "through a long poll", "through the status route"]


def follow_socket(proxy, path):
    protocol = WSConnection(ConnectionType.CLIENT)
    with socket.create_connection(("127.0.0.1", proxy.port), timeout=30) as connection:
        connection.sendall(protocol.send(events.Request("proxy", path)))
        while data := connection.recv(4096):
            protocol.receive_data(data)
            if any("completed" in getattr(event, "data", "") for event in protocol.events()):
                return


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """Nothing may connect, or even look a name up, on the way to one."""
    monkeypatch.setenv("LAB_TOKEN", TOKEN)
    monkeypatch.setattr(trio, "open_tcp_stream", None)
    monkeypatch.setattr("chaoslab.features.proxy.launch._serve", None)

    def refusal(url, text="", port=0):
        (tmp_path / "target.toml").write_text(TARGET.format(url=url))
        (tmp_path / "tried.toml").write_text(scenario(text))
        files = str(tmp_path / "tried.toml"), str(tmp_path / "target.toml")
        options = {"control_port": 0, "seed": 1, "out": tmp_path / "out", "allow_remote": False}
        with pytest.raises(UsageError) as error:
            proxy_until_stopped(*files, host="127.0.0.1", port=port, **options)
        return str(error.value)

    return refusal


def test_what_cannot_work_is_refused_before_it_starts(refusal, shop, tmp_path):
    assert "--allow-remote" in refusal("https://api.example.invalid")
    assert "`restart`" in refusal(shop.url, fault("restart", "5s"))
    assert "--port 0" in refusal(shop.url, port=shop.server_port)
    with closing(socket.create_server(("127.0.0.1", 0))) as free:
        port = free.getsockname()[1]
    assert "target's own port" in refusal(f"http://127.0.0.1:{port}", port=port)
    assert not (tmp_path / "out").exists()
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "report.html").write_text("mine")
    assert "in the way" in refusal(shop.url)
