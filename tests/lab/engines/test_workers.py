"""A master and its workers as separate processes, each in a folder of its own."""

import csv
import json
import os
import select
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import requests

from chaoslab.runtime.processes import TOKEN_VARIABLE
from chaoslab.runtime.sockets import free_port
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports.history import events as h
from lab_runs import CHAOSLAB, fault, needs, needs_toxiproxy
from shaped_api import shaped_api

pytestmark = [pytest.mark.programs, pytest.mark.wall_clock]

TOKEN = "a-token-for-the-tests"
TLS_ALERT = b"\x15"
SCENARIO = """
duration = "{duration}"
compare = ["careful", "naive"]
patience = "3s"
devices.count = 5
job.duration = "3s"
server.heartbeat = "500ms"
strategies.careful.watchdog = "1.5s"
[[expect]]
strategy = "careful"
duplicate_jobs = 0
"""


@contextmanager
def processes(folder):
    started = []

    def start(*words, before=(), **env):
        own = folder / f"host-{len(started)}"
        own.mkdir()
        process = psutil.Popen(
            [*before, *CHAOSLAB, *map(str, words)],
            cwd=own,
            env=os.environ | {TOKEN_VARIABLE: TOKEN, "TMPDIR": str(own)} | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    try:
        yield start
    finally:
        for process in started:
            with suppress(psutil.NoSuchProcess):
                for each in (*process.children(), process):
                    each.kill()
            process.communicate()


def wait_until_under_way(master):
    said = ""
    while said.count(" on live: ") < 2:  # the first is 0%
        line = master.stderr.readline()
        assert line, said
        said += line


def listening(*parents):
    family = [each for parent in parents for each in (parent, *parent.children(recursive=True))]
    sockets = [found for each in family for found in each.net_connections()]
    return [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]


def runs_in(path):
    folder = RunFolder.open(path)
    return {run.start.strategy: (run, folder.history_of(run)) for run in folder.assess()}


@pytest.fixture(scope="module")
def spread(tmp_path_factory):
    """One run over two workers, one of which is three days ahead."""
    needs_toxiproxy()
    skewed = [needs(shutil.which("faketime"), "faketime"), "-f", "+3d"]
    both_clocks = {"FAKETIME_DONT_FAKE_MONOTONIC": "0"}
    folder, port, web = tmp_path_factory.mktemp("spread"), free_port(), free_port()
    file = folder / "drop.toml"
    file.write_text(SCENARIO.format(duration="9s") + fault("nat-drop", "2s"))
    reading = subprocess.check_output(
        [*skewed, sys.executable, "-c", "import time; print(time.monotonic())"],
        env=os.environ | both_clocks,
    )
    seen = {"out": folder / "out", "skew": float(reading) - time.monotonic()}
    with processes(folder) as start:
        workers = [start("worker", port)]  # before its master
        master = start(
            "run", file, "--workers", 2, "--listen", port, "--web", web, "--out", seen["out"]
        )
        stranger = start("worker", port, **{TOKEN_VARIABLE: "some-other-long-token"})
        seen["stranger"] = stranger.communicate(timeout=60)[1], stranger.returncode
        workers.append(start("worker", f"localhost:{port}", before=skewed, **both_clocks))
        wait_until_under_way(master)
        seen["listening"] = listening(master, *workers)
        with requests.Session() as session:
            session.trust_env = False
            page = f"http://127.0.0.1:{web}"
            seen["page"] = session.get(f"{page}/stats/requests", timeout=30).json()
            seen["stop"] = session.post(f"{page}/stop", timeout=30).status_code
        seen["said"] = master.communicate(timeout=90)[1]
        seen["workers"] = [(each.communicate(timeout=60)[1], each.returncode) for each in workers]
    return seen


def test_workers_split_the_devices_and_return_every_history(spread):
    for said, status in spread["workers"]:
        assert status == 0, said
        assert "for up to 5 devices" in said
    for strategy, outcome in (("careful", "shown"), ("naive", "missed")):
        run, events = runs_in(spread["out"])[strategy]
        assert sorted(e.device for e in events if isinstance(e, h.Traffic)) == list(range(5))
        assert [(each.outcome, each.jobs_created) for each in run.operations] == [(outcome, 1)] * 5


def test_a_clock_that_is_days_out_does_not_bend_the_times(spread):
    assert spread["skew"] > 86_400
    _, events = runs_in(spread["out"])["careful"]
    assert not [event for event in events if isinstance(event, h.Doubted)]
    # By turns on a worker's clock and the master's. An error either way would upset the order.
    steps = (h.Tapped, h.JobCreated, h.Accepted)
    for operation in (f"d{device}-1" for device in range(5)):
        own = [e for e in events if isinstance(e, steps) and e.operation == operation]
        assert tuple(map(type, own)) == steps
    assert events[-1].at >= 9


def test_locusts_master_counts_every_workers_requests(spread):
    with (spread["out"] / "locust" / "stats.csv").open() as file:
        total = next(row for row in csv.DictReader(file) if row["Name"] == "Aggregated")
    events = [event for _, events in runs_in(spread["out"]).values() for event in events]
    assert int(total["Request Count"]) == sum(isinstance(e, h.Attempted) for e in events)


def test_the_lag_of_every_part_is_reported(spread):
    assert "The lab's own lag was at most" in spread["said"]
    with (spread["out"] / "lag.csv").open() as file:
        parts = sorted(row["part"].partition(" (")[0] for row in csv.DictReader(file))
    each = ("Toxiproxy of", "the devices' process of", "the faults of", "the master, as seen by")
    of_workers = [f"{part} worker {n}" for part in each for n in (1, 2)]
    assert parts == sorted([*of_workers, "the gateway and server"])


def test_the_web_page_shows_the_workers_and_cannot_stop_the_run(spread):
    assert [worker["user_count"] for worker in spread["page"]["workers"]] == [5, 5]
    assert spread["stop"] == 403


def test_nothing_listens_beyond_loopback_by_default(spread):
    assert {address.ip for address in spread["listening"]} == {"127.0.0.1"}


def test_a_worker_with_another_token_is_refused(spread):
    said, status = spread["stranger"]
    assert status == 2
    assert TOKEN_VARIABLE in said


@pytest.fixture(scope="module")
def cut_short(tmp_path_factory):
    """A run against a target with secrets, in which one of two workers is killed."""
    needs_toxiproxy()
    folder, port = tmp_path_factory.mktemp("cut-short"), free_port()
    file, seen = folder / "long.toml", {"out": folder / "out"}
    file.write_text(SCENARIO.format(duration="15s"))
    target = Path(__file__).parents[3] / "examples" / "targets" / "stream-url.toml"
    with shaped_api() as variables, processes(folder) as start:
        options = ("--target", target, "--workers", 2, "--listen", port, "--out", seen["out"])
        master = start("run", file, *options, **variables)
        unprepared, victim = start("worker", port), start("worker", port, **variables)
        seen["unprepared"] = unprepared.communicate(timeout=60)[1], unprepared.returncode
        with socket.create_connection(("127.0.0.1", port), timeout=30) as browser:
            browser.sendall(b"GET /predictions HTTP/1.1\r\n\r\n")
            seen["browser"] = browser.recv(100)
        survivor = start("worker", port, **variables)  # the place is still free
        wait_until_under_way(master)
        victim.kill()
        seen["master"] = "".join(master.communicate(timeout=60)), master.returncode
        seen["survivor"] = survivor.communicate(timeout=60)[1], survivor.returncode
    return seen | {"secret": variables["API_TOKEN"]}


def test_a_worker_that_dies_makes_the_run_inconclusive(cut_short):
    said, status = cut_short["master"]
    assert status == 3
    assert "died, or lost its connection" in " ".join(said.split())
    runs = json.loads((cut_short["out"] / "results.json").read_text())["runs"]
    assert [run["verdict"] for run in runs] == ["inconclusive"] * 2
    assert [run["metrics"]["operations"] for run in runs] == [0, 0]
    said, status = cut_short["survivor"]
    assert status == 3
    assert "The master ended the run early" in said
    assert "Locust died" not in said


def test_a_targets_secrets_are_handed_to_nobody(cut_short):
    said, status = cut_short["unprepared"]
    assert status == 2
    assert "needs API_TOKEN, API_URL, STREAM_URL" in said
    assert cut_short["browser"][:1] in (b"", TLS_ALERT)
    stored = b"".join(path.read_bytes() for path in cut_short["out"].rglob("*.*"))
    assert cut_short["secret"] not in cut_short["master"][0] + stored.decode(errors="replace")


def test_a_worker_with_other_secrets_cannot_go_through_the_master(tmp_path):
    needs_toxiproxy()
    port = free_port()
    target = Path(__file__).parents[3] / "examples" / "targets" / "stream-url.toml"
    (file := tmp_path / "short.toml").write_text(SCENARIO.format(duration="15s"))
    with shaped_api() as variables, processes(tmp_path) as start:
        master = start(
            "run", file, "--target", target, "--workers", 1, "--listen", port, **variables
        )
        start("worker", port, **variables | {"API_TOKEN": "the-workers-own"})
        said = " ".join("".join(master.communicate(timeout=60)).split())
    assert "set the target's variables on worker 1" in said
    assert master.returncode == 3
    assert "the-workers-own" not in said


OVER_CAPACITY = """
duration = "30s"
compare = ["eager"]
patience = "8s"
devices = { count = 6, start = "0s..1s" }
proxy.capacity = 9
strategies.eager = { base = "poll", poll_interval = "200ms" }
"""


@contextmanager
def wiretap(port):
    """A way to that port. Gives its own, and the bytes that have gone either way."""
    heard = bytearray()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as onward:
                other = {self.request: onward, onward: self.request}
                while data := (end := select.select(other, [], [])[0][0]).recv(1 << 16):
                    heard.extend(data)
                    other[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1], heard
        server.shutdown()


def connected_to(port, process):
    return any(each.raddr and each.raddr.port == port for each in process.net_connections())


@pytest.fixture(scope="module")
def carried(tmp_path_factory):
    """A run on a target, over its capacity and through an outage. One worker is overheard."""
    needs_toxiproxy()
    folder, port = tmp_path_factory.mktemp("carried"), free_port()
    file, seen = folder / "busy.toml", {"out": folder / "out"}
    file.write_text(OVER_CAPACITY + fault("outage", "3s", "1s"))
    target = Path(__file__).parents[3] / "examples" / "targets" / "stream-url.toml"
    with shaped_api() as variables, processes(folder) as start, wiretap(port) as (tap, heard):
        options = ("--target", target, "--workers", 2, "--listen", port, "--out", seen["out"])
        master = start("run", file, *options, **variables)
        workers = [start("worker", port, **variables)]
        while "Joined" not in (line := master.stderr.readline()):
            assert line
        workers.append(start("worker", tap, **variables))
        wait_until_under_way(master)
        seen["master_asks"] = connected_to(int(variables["API_URL"].rpartition(":")[2]), master)
        seen["said"] = "".join(master.communicate(timeout=90))
        seen["workers"] = [(each.communicate(timeout=60)[1], each.returncode) for each in workers]
    return seen | {"heard": bytes(heard), "secret": variables["API_TOKEN"]}


def test_workers_reach_a_target_themselves_and_stop_once_it_is_decided(carried):
    assert [status for _, status in carried["workers"]] == [0, 0], carried["workers"]
    assert not carried["master_asks"]
    run, _ = runs_in(carried["out"])["eager"]
    assert [(each.outcome, each.jobs_created) for each in run.operations] == [("shown", 1)] * 6
    assert run.simulated_s < 30


def test_capacity_is_that_of_all_the_gateways_together(carried):
    requests = [e for e in runs_in(carried["out"])["eager"][1] if isinstance(e, h.RequestSeen)]
    came = Counter(int(each.at) for each in requests)
    over = Counter(int(each.at) for each in requests if each.refused_with == 503)
    assert over == Counter({second: max(0, count - 9) for second, count in came.items()})
    assert over.total() > 0


def test_an_outage_is_one_window_and_closes_every_gateway(carried):
    events = runs_in(carried["out"])["eager"][1]
    began, ended = (e for e in events if isinstance(e, h.FaultBegan | h.FaultEnded))
    requests = [e for e in events if isinstance(e, h.RequestSeen)]
    assert (began.at >= 3, ended.at >= 4) == (True, True)
    assert {e.refused_with for e in requests if began.at + 0.5 < e.at < 3.9} <= {502, 503}
    assert any(e.refused_with == 502 for e in requests)


def test_nothing_that_crosses_to_the_master_can_be_read(carried):
    assert len(carried["heard"]) > 10_000
    for word in (carried["secret"], TOKEN, "predictions", "Tapped", "eager", "heartbeat"):
        assert word.encode() not in carried["heard"]
