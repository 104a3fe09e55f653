"""An app on HTTP/2: its streams share one connection, and each is followed apart."""

import json
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from unittest.mock import Mock, call

import h2.events
import pytest
import trio
from h2.connection import H2Connection

from chaoslab.devices.traffic import TrafficReader
from chaoslab.features.proxy import device
from chaoslab.features.proxy.tls import load_certificate
from chaoslab.scenario.faults import read_fault
from chaoslab.scenario.model import DeviceSettings
from chaoslab.target_file.load import parse_target
from chaoslab_clients.http.events import EndOfMessage, Headers, ResponseHead
from chaoslab_clients.http.http2 import Http2Server
from chaoslab_clients.stacks import STACKS, KeepAlive
from chaoslab_reports.analysis.proxy import ProxyFindings
from chaoslab_reports.history.stored import decode_proxy_history, encode_proxy_history
from chaoslab_reports.render.proxy_json import proxy_result
from lab.features.proxy.certificates import OURS
from lab.features.proxy.running import TOKEN, eventually, in_process, scenario
from lab.features.proxy.shop import BLOCK, TARGET

pytestmark = pytest.mark.wall_clock

KEY = ("idempotency-key", "key-of-the-app")


class Client:
    """One connection. It opens the window only of streams that it does not ignore."""

    def __init__(self, stream):
        self.stream, self.h2 = stream, H2Connection()
        self.statuses, self.bodies, self.ended = {}, defaultdict(bytearray), {}
        self.ignored, self.pongs, self.closed = set(), 0, False
        self._writing = trio.Lock()
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)

    async def flush(self):
        async with self._writing:
            await self.stream.send_all(self.h2.data_to_send())

    async def read(self):
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for data in self.stream:
                for event in self.h2.receive_data(data):
                    self._take(event)
                await self.flush()
        self.closed = True

    def _take(self, event):
        match event:
            case h2.events.ResponseReceived() | h2.events.InformationalResponseReceived():
                self.statuses[event.stream_id] = int(dict(event.headers)[b":status"])
            case h2.events.DataReceived():
                self.bodies[event.stream_id] += event.data
                if event.stream_id not in self.ignored:
                    self.h2.acknowledge_received_data(len(event.data), event.stream_id)
            case h2.events.StreamEnded() | h2.events.StreamReset():
                self.ended[event.stream_id] = isinstance(event, h2.events.StreamEnded)
            case h2.events.PingAckReceived():
                self.pongs += 1

    async def send(self, line, *headers, body=None, ends=True):
        (method, path), stream = line.split(), self.h2.get_next_available_stream_id()
        head = {":method": method, ":path": path, ":scheme": "https", ":authority": "proxy"}
        lines = [*head.items(), *[("content-length", str(len(body or "")))] * ends, *headers]
        self.h2.send_headers(stream, lines, end_stream=ends and not body)
        if body:
            self.h2.send_data(stream, body, end_stream=ends)
        await self.flush()
        return stream

    async def ask(self, *request, **more):
        stream = await self.send(*request, **more)
        await eventually(lambda: stream in self.ended)
        return stream

    async def follow(self, job):
        stream = await self.send(f"GET /orders/{job}/stream")
        await eventually(lambda: self.bodies[stream])
        return stream

    async def cancel(self, stream):
        self.h2.reset_stream(stream, 8)
        await self.flush()


class Session:
    """A proxy in this process, and an app's connections to it."""

    def __init__(self, run, port, lines, nursery):
        self.run, self.lines, self._port, self._nursery = run, lines, port, nursery
        self.streams = []

    async def open(self, alpn):
        plain = await trio.open_tcp_stream("127.0.0.1", self._port)
        self.streams.append(plain)
        return trio.SSLStream(plain, OURS.trusting(alpn), server_hostname="localhost")

    async def connect(self):
        client = Client(await self.open("h2"))
        self._nursery.start_soon(client.read)
        return client

    async def ask_in_http_1(self, line):
        stream = await self.open("http/1.1")
        head = f"{line} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
        await stream.send_all(head.encode())
        return b"".join([data async for data in stream])

    async def fire(self, kind, **keys):
        fault = read_fault({"kind": kind, **keys}, "the fault", 60, DeviceSettings())
        await self.run.fire(fault, "keyboard").injected.wait()

    async def says(self, text, times=1):
        await eventually(lambda: sum(text in line for line in self.lines) >= times)

    @property
    def result(self):
        stored = encode_proxy_history(self.run.history())
        return proxy_result(ProxyFindings(decode_proxy_history(stored)))

    def metrics(self, *names):
        return tuple(map(self.result["metrics"].get, names))


@pytest.fixture
def proxied(shop, tmp_path):
    @asynccontextmanager
    async def proxied(rest="", **settings):
        target = parse_target(TARGET.format(url=shop.url), "target.toml", {"LAB_TOKEN": TOKEN})
        certificate = load_certificate(OURS.write(tmp_path), None, ["2", "1.1"])
        async with trio.open_nursery() as nursery:
            async with in_process(target, scenario(rest, **settings), certificate) as started:
                yield (session := Session(*started, nursery))
            nursery.cancel_scope.cancel()
        for stream in session.streams:
            await stream.aclose()

    return proxied


async def test_streams_that_share_a_connection_are_judged_apart(proxied, shop):
    shop.obeys_keys = False
    async with proxied('http = "2"') as proxy:
        app = await proxy.connect()
        cookies = [("cookie", "a=first-secret"), ("cookie", "b=second-secret")]
        await app.ask("GET /first-secret/second-secret", *cookies)
        assert shop.requests[-1].headers["Cookie"] == "a=first-secret; b=second-secret"
        # Their bodies come in another order than their heads.
        first = await app.send("POST /orders", KEY, ("expect", "100-continue"), ends=False)
        await eventually(lambda: app.statuses.get(first) == 100)
        await app.ask("POST /orders", body=b"another")
        await app.ask("POST /orders", KEY, body=b"{}")
        app.h2.send_data(first, b"{}", end_stream=True)
        await app.flush()
        await eventually(lambda: first in app.ended)
        streams = [await app.follow(job) for job in shop.jobs]
        await app.cancel(streams[1])
        await proxy.says("200, then closed by the app")
        shop.finished.set()
        await proxy.says("the app got", times=2)
    outcomes = [job["outcome"] for job in proxy.result["jobs"]]
    assert outcomes == ["fetched", "not_fetched_yet", "fetched"]
    assert proxy.metrics("operations", "duplicate_jobs", "suspected_duplicate_jobs") == (2, 1, 0)
    use = {"requests": 7, "connections": 1, "on_dead_connections": 0}
    assert proxy.result["protocols"] == {"2": use}
    assert "-secret" not in f"{proxy.lines} {proxy.run.history()}"


@pytest.mark.parametrize("reconnects", [False, True])
async def test_only_a_new_connection_gets_past_a_nat_drop(proxied, shop, reconnects):
    async with proxied('http = "2"', patience="60s" if reconnects else "0.2s") as proxy:
        app = await proxy.connect()
        app.h2.ping(b"answered")
        await app.ask("POST /orders", KEY)
        stream = await app.follow("order-1")
        await proxy.fire("nat-drop")
        shop.finished.set()
        app.h2.ping(b"too late")
        await app.cancel(stream)
        await app.cancel(await app.send("GET /orders/order-1"))
        retry = await app.send("GET /orders/order-1")
        await proxy.says("! GET /orders/order-1  was sent on a dead connection")
        if reconnects:
            await (await proxy.connect()).ask("GET /orders/order-1")
        else:
            await proxy.says("was not fetched in time")
        assert (app.pongs, app.closed, retry in app.statuses) == (1, False, False)
    assert proxy.result["verdict"] == ("pass" if reconnects else "fail")
    assert proxy.metrics("exposed", "fetched") == (1, reconnects)
    assert proxy.result["protocols"]["2"]["on_dead_connections"] == 2


async def test_a_later_submit_on_the_dead_connection_is_exposed_and_never_passes(proxied, shop):
    shop.finished.set()
    async with proxied() as proxy:
        app = await proxy.connect()
        await app.ask("POST /orders", KEY)
        await app.ask("GET /orders/order-1")
        await proxy.fire("nat-drop")
        hanging = await app.send("GET /icon")
        await app.cancel(await app.send("POST /orders", body=b"another"))
        await proxy.says("< POST /orders  closed by the app")
        await app.cancel(hanging)
    assert (proxy.result["verdict"], shop.jobs) == ("inconclusive", ["order-1"])
    assert proxy.metrics("operations", "exposed") == (2, 1)


async def test_a_cancelled_submit_acts_only_if_it_was_whole(proxied, shop):
    shop.finished.set()
    async with proxied(rtt="60ms") as proxy:
        app = await proxy.connect()
        await app.cancel(await app.send("POST /orders", KEY, body=b"{", ends=False))
        await app.cancel(await app.send("POST /orders", KEY, body=b"{}"))
        await proxy.says("job order-1 was made")
        await app.ask("GET /orders/order-1")
    assert (proxy.result["doubts"], proxy.result["jobs"][0]["id_reached_app"]) == ([], False)


async def test_an_outage_cuts_a_stream_and_leaves_the_connection(proxied, shop):
    async with proxied() as proxy:
        app = await proxy.connect()
        await app.ask("POST /orders", KEY)
        stream = await app.follow("order-1")
        await proxy.fire("outage")
        refused = await app.ask("GET /orders/order-1")
        assert (app.ended[stream], app.statuses[refused]) == (False, 502)
        await proxy.says("/stream  200, then it was cut")
        await proxy.run.faults.heal(proxy.run.in_force)
        shop.finished.set()
        await app.follow("order-1")
        await proxy.says("the app got")
    assert (proxy.result["verdict"], *proxy.metrics("follow_retries")) == ("pass", 1)


async def test_offline_resets_a_new_connection_once_its_request_is_counted(proxied, monkeypatch):
    monkeypatch.setattr(device, "_HEAR_OUT_S", 30)
    async with proxied() as proxy:
        await proxy.fire("offline")
        app = await proxy.connect()
        await app.flush()
        await app.send("POST /orders", KEY)
        await eventually(lambda: app.closed)
    assert proxy.metrics("submits", "jobs", "exposed") == (1, 0, 1)


async def test_a_connection_that_never_opens_spoils_a_pass(proxied, shop, monkeypatch):
    monkeypatch.setattr(device, "_LONG_WAIT_S", 0)
    shop.finished.set()
    async with proxied() as proxy:
        app = await proxy.connect()
        await app.ask("POST /orders", KEY)
        await app.ask("GET /orders/order-1")
        assert (await proxy.run.findings()).run.verdict == "pass"
        proxy.run.app.route.link.path.carry = lambda *packet: None  # an endless delay
        await proxy.connect()
        await eventually(lambda: proxy.run.app.connecting_since)
    assert ["never opened" in doubt for doubt in proxy.result["doubts"]] == [True]


async def test_a_stream_that_is_not_read_holds_back_only_its_own_answer(proxied, shop, monkeypatch):
    monkeypatch.setattr(device, "MOST_HELD_BYTES", 0)
    blocks = 512  # 32 MiB
    async with proxied() as proxy:
        app = await proxy.connect()
        app.ignored.add(1)
        await app.send(f"GET /blocks/{blocks}")
        await eventually(lambda: app.bodies[1])
        other = await app.ask("GET /blocks/32")
        assert app.bodies[other] == BLOCK * 32
        assert shop.blocks_sent < 32 + blocks * 0.75
        app.h2.increment_flow_control_window(3 << 20, 1)
        await app.flush()
        await eventually(lambda: len(app.bodies[1]) > 3 << 20)


@pytest.mark.parametrize(
    ("frame", "said"),
    [
        (b"\0\0\1\1\5\0\0\0\1\xff", "not valid HTTP/2"),  # headers that cannot be decoded
        (b"\0\0\4\x08\0\0\0\0\0\x7f\xff\xff\xff", "FLOW_CONTROL_ERROR"),  # too large a window
        (b"\0\0\x0b\1\5\0\0\0\1\x82\x87\x84\1\1a\0\1(\1b", "not valid in HTTP/1.1"),  # a header "("
    ],
    ids=["unreadable", "against the rules", "unfit for the target"],
)
async def test_a_protocol_error_is_named_and_ends_only_its_connection(proxied, frame, said):
    async with proxied() as proxy:
        good, bad = await proxy.connect(), await proxy.connect()
        await good.flush()
        await bad.stream.send_all(bad.h2.data_to_send() + frame)
        await proxy.says(said)
        await eventually(lambda: bad.closed)
        links = json.loads(good.bodies[await good.ask("GET /links")])
        assert links["next"] == "https://proxy/page/2"


@pytest.mark.parametrize(("asked", "verdict"), [("", "pass"), ('http = "2"', "inconclusive")])
async def test_http_1_1_does_not_pass_for_http_2(proxied, shop, asked, verdict):
    shop.finished.set()
    async with proxied(asked) as proxy:
        await (await proxy.connect()).ask("GET /")
        await proxy.ask_in_http_1("POST /orders")
        await proxy.ask_in_http_1("GET /orders/order-1")
    assert (proxy.result["verdict"], list(proxy.result["protocols"])) == (verdict, ["1.1", "2"])
    assert ("spoke HTTP/1.1 for 2 of its 2" in str(proxy.result["doubts"])) == bool(asked)


async def test_a_lost_response_is_counted_for_its_own_stream_and_cuts_the_others(proxied, shop):
    async with proxied() as proxy:
        app = await proxy.connect()
        await app.ask("POST /orders", KEY)
        await app.follow("order-1")
        await proxy.fire("lost-response", answers=1)
        await app.ask("GET /icon")
        await app.send("POST /orders", body=b"another")
        await eventually(lambda: app.closed)
        await proxy.says("/stream  200, then it was cut")
        await (await proxy.connect()).ask("POST /orders", body=b"another")
    (fault,) = proxy.result["faults"]
    assert (fault["discarded"], fault["discarded_submits"], fault["exposed"]) == (1, 1, 2)
    assert [job["id_reached_app"] for job in proxy.result["jobs"]] == [True, False, True]
    assert proxy.metrics("suspected_duplicate_jobs") == (1,)


async def test_keep_alives_rescue_only_an_app_that_has_them(proxied, shop, monkeypatch):
    quick = replace(STACKS["chromium"], keep_alive=KeepAlive(idle=0.05, interval=0.05, probes=2))
    monkeypatch.setitem(STACKS, "chromium", quick)
    agents = ["okhttp/4.9.2", "Mozilla/5.0 Chrome/156.0 Mobile Safari", "Mozilla/5.0 Chrome/156.0"]
    async with proxied() as proxy:
        apps = [await proxy.connect() for _ in agents]
        for app, agent in zip(apps, agents, strict=True):
            for _ in range(2):  # the second answer acknowledges all that it has sent, so it is idle
                await app.ask("GET /a", ("user-agent", agent))
        await proxy.fire("nat-drop")
        await eventually(lambda: apps[-1].closed)
        await trio.sleep(0.2)  # time for the others to fail too, if they could
        assert [app.closed for app in apps] == [False, False, True]


def test_goaway_cuts_only_the_streams_that_the_gateway_had_not_seen():
    exchanges, warnings, app = [], [], H2Connection()

    def begin(head, http):
        exchanges.append(Mock())
        return exchanges[-1]

    reader = TrafficReader(begin, warnings.append)
    gateway = Http2Server(reader.received)
    head = [(":method", "GET"), (":path", "/"), (":scheme", "https"), (":authority", "a")]
    app.initiate_connection()
    app.send_headers(1, head, end_stream=True)
    for byte in (first := app.data_to_send()):
        reader.sent(bytes([byte]))
    gateway.receive(first)
    app.send_headers(3, head, end_stream=True)
    reader.sent(app.data_to_send())
    gateway.go_away()
    assert list(reader.unanswered) == [1]
    gateway.send(ResponseHead(1, 200, Headers([])), EndOfMessage(1))
    reader.closed("answered")
    assert [each.over.call_args_list for each in exchanges] == [[call("answered")], [call("cut")]]
    assert warnings == []
