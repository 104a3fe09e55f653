"""The proxy, in process, before targets that could draw a wrong verdict from it."""

import base64
import http.client
import json
import time
from contextlib import closing, suppress
from functools import partial
from types import SimpleNamespace

import pytest
import trio
from wsproto import ConnectionType, WSConnection, events

from chaoslab.target_file.load import parse_target
from chaoslab_reports.analysis.proxy import ProxyFindings
from chaoslab_reports.history.stored import encode_proxy_history
from chaoslab_reports.render.proxy_json import proxy_result
from lab.features.proxy.running import TOKEN, in_process, scenario, until
from lab.features.proxy.shop import TARGET, Handler, Shop

pytestmark = pytest.mark.wall_clock

SOCKET = '[websocket]\npath = "/orders/{job_id}/socket"\nstate = "phase"\nsucceeded = "prêt"'
LOSE_ONE = '[[faults]]\nkind = "lost-response"\nanswers = 1'
PASSWORD = "the-apps-password"


class Awkward(Handler):
    """The key of a submit says how it is answered."""

    def submit(self):
        shop, key = self.server, self.headers["Idempotency-Key"]
        shop.jobs.append(key)
        if key == "time-out" and len(shop.jobs) == 1:
            self.reply(503, "timed out")
        else:
            leaked = base64.urlsafe_b64encode(f"u:{PASSWORD}".encode()).decode()
            self.reply(202, {"order": {"id": {"echo": key, "leak": leaked}.get(key, "order-1")}})

    def do_GET(self):
        if self.headers["Upgrade"]:
            protocol = WSConnection(ConnectionType.SERVER)
            headers = [(name.encode(), text.encode()) for name, text in self.headers.items()]
            protocol.initiate_upgrade_connection(headers, self.path)
            message = '{"phase": "prêt"}'.encode()
            middle = message.index(b"\xaa")
            for event in (
                events.AcceptConnection(),
                events.BytesMessage(message[:middle], message_finished=False),
                events.BytesMessage(message[middle:]),
            ):
                self.wfile.write(protocol.send(event))
            self.close_connection = True
        elif self.server.jobs[:1] in (["limit"], ["quota"]) and "Authorization" not in self.headers:
            self.reply(429 if "limit" in self.server.jobs else 403, "", **{"Retry-After": "30"})
        else:
            self.handle_any()

    def head(self, status, headers):
        super().head(status, headers | {"Content-Type": headers["Content-Type"].title()})


def ask(port, path, key=None, **headers):
    headers |= {"Accept-Encoding": "gzip"} | ({"Idempotency-Key": key} if key else {})
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    with closing(connection), suppress(ConnectionResetError):
        connection.request("POST" if key else "GET", path, "{}" if key else None, headers)
        response = connection.getresponse()
        response.fp.read() if response.status == 101 else response.read()


def retry_then_fetch(key, job, port, shop):
    ask(port, "/icon")
    ask(port, "/orders", key)
    ask(port, "/orders", key)
    shop.finished.set()
    ask(port, f"/orders/{job}/stream")


def use_a_socket(port, shop):
    ask(port, "/orders", "socket")
    upgrade = {"Sec-WebSocket-Key": "A" * 22 + "==", "Sec-WebSocket-Version": "13"}
    ask(port, "/orders/order-1/socket", Upgrade="websocket", Connection="Upgrade", **upgrade)


def log_in(port, shop):
    login = base64.b64encode(f"ann:{PASSWORD}".encode()).decode()
    ask(port, "/orders", "leak", Authorization=f"Basic {login}")
    ask(port, f"/{PASSWORD}", Authorization=f"Basic {login}")


def meet_a_limit(key, port, shop):
    ask(port, "/orders", key)
    until(lambda: len(shop.requests) > 1)
    ask(port, "/orders/order-1")
    shop.asked_before = len(shop.requests)
    time.sleep(1.5)


def crowd_the_gateway(port, shop):
    ask(port, "/orders", "busy")
    for _ in range(10):
        ask(port, "/orders/order-1")


def never_fetch(port, shop):
    shop.finished.set()
    ask(port, "/orders", "silent")
    until(lambda: len(shop.requests) > 1)
    time.sleep(1.5)


APPS = {
    "sound": (partial(retry_then_fetch, "sound", "order-1"), LOSE_ONE),
    "time-out": (partial(retry_then_fetch, "time-out", "order-1"), ""),
    "echo": (partial(retry_then_fetch, "echo", "echo"), ""),
    "socket": (use_a_socket, ""),
    "leak": (log_in, ""),
    "limit": (partial(meet_a_limit, "limit"), ""),
    "quota": (partial(meet_a_limit, "quota"), ""),
    "busy": (crowd_the_gateway, "[proxy]\ncapacity = 1"),
    "silent": (never_fetch, ""),
}


@pytest.fixture(scope="module")
def seen():
    seen = {}

    async def play(name, app, faults):
        with closing(Shop()) as shop:
            shop.RequestHandlerClass = Awkward
            text = TARGET.format(url=shop.url) + SOCKET
            target = parse_target(text, "target.toml", {"LAB_TOKEN": TOKEN})
            text = scenario(faults, patience="100ms" if name == "silent" else "60s")
            async with in_process(target, text) as (run, port, lines):
                await trio.to_thread.run_sync(app, port, shop)
            history = run.history()
            found = ProxyFindings(history)
            seen[name] = SimpleNamespace(
                result=proxy_result(found),
                jobs=[job.record for job in found.jobs],
                stored=encode_proxy_history(history).decode(),
                shop=shop,
                lines=lines,
            )

    async def play_all():
        async with trio.open_nursery() as nursery:
            for name, (app, faults) in APPS.items():
                nursery.start_soon(play, name, app, faults)

    trio.run(play_all)
    return seen


def test_gzip_and_a_content_type_in_capitals_are_read(seen):
    found = seen["sound"]
    assert (found.result["verdict"], found.jobs[0].fetches[0].route) == ("pass", "events")


def test_a_lost_response_is_not_used_up_on_an_icon(seen):
    (fault,) = seen["sound"].result["faults"]
    assert (fault["exposed"], fault["discarded"], fault["discarded_submits"]) == (1, 1, 1)


def test_a_binary_message_is_read_across_its_frames(seen):
    assert seen["socket"].jobs[0].fetches[0].route == "socket"


@pytest.mark.parametrize(
    ("name", "doubt"), [("time-out", "may have made jobs unseen"), ("echo", "only echoes")]
)
def test_two_jobs_that_look_like_one_do_not_pass(seen, name, doubt):
    result, shop = seen[name].result, seen[name].shop
    assert (len(shop.jobs), result["metrics"]["fetched"], result["verdict"]) == (
        2,
        1,
        "inconclusive",
    )
    assert doubt in json.dumps(result["doubts"])


def test_the_apps_own_password_is_not_stored(seen):
    stored = seen["leak"].stored
    events = json.loads(stored)["events"]
    (job,) = (event["job"] for event in events if event["type"] == "JobCreated")
    *_, path = (event["path"] for event in events if event["type"] == "RequestSent")
    assert job.count("[authorization]") == path.count("[authorization]") == 1
    assert PASSWORD not in stored


@pytest.mark.parametrize("name", ["limit", "quota"])
def test_the_proxy_stops_asking_when_the_app_is_told_to_slow_down(seen, name):
    shop = seen[name].shop
    assert "RateLimited" in seen[name].stored
    assert len(shop.requests) <= shop.asked_before + 1  # one may have been on its way


def test_the_gateways_own_503_is_no_rate_limit_of_the_targets(seen):
    assert '"status":503' in seen["busy"].stored
    assert "RateLimited" not in seen["busy"].stored


def test_a_result_that_is_missed_is_told_once_as_it_happens(seen):
    found = seen["silent"]
    assert found.result["metrics"]["never_fetched"] == 1
    assert sum("order-1 was not fetched in time" in line for line in found.lines) == 1
