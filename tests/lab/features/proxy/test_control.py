"""Faults from the scenario, the control URL and the keyboard."""

import fcntl
import json
import os
import pty
import signal
import termios
import time
from contextlib import closing

import pytest

from lab.features.proxy.running import scenario, until
from lab_runs import fault

pytestmark = pytest.mark.wall_clock


def test_each_fault_is_in_force_once_the_control_url_has_answered(start, shop):
    proxy = start()
    for kind, reaches in (("offline", 0), ("lost-response", 1)):
        before = len(shop.requests)
        proxy.fire(kind)
        with pytest.raises(ConnectionResetError):
            proxy.ask("GET", "/a")
        assert len(shop.requests) - before == reaches
        assert proxy.control("/heal") == {"healed": [kind]}
    proxy.fire("Outage", **{"for": "1h"})
    assert proxy.ask("GET", "/a").status == 502
    proxy.control("/heal")
    assert proxy.seen("requests") == 3
    with closing(proxy.connect()) as connection:
        connection.request("GET", "/orders/1/stream")
        stream = connection.getresponse()
        proxy.fire("handover")
        with pytest.raises(ConnectionResetError):
            stream.read()
    proxy.fire("network", rtt="200ms")
    began = time.monotonic()
    assert proxy.ask("GET", "/a").status == 200
    assert time.monotonic() - began >= 0.6
    proxy.fire("offline", **{"for": "50ms"})
    until(lambda: proxy.control("/seen")["faults"][-1]["ended_at"])
    proxy.control("/faults", {"kind": "lost-response", "after": "tap"}, 202)
    assert proxy.ask("GET", "/a").status == 200
    with pytest.raises(ConnectionResetError):
        proxy.submit()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"kind": "ofline"}, '"offline"'),
        ({"kind": "offline", "for": 5}, "with its unit"),
        ({"kind": "offline", "for": None}, "`for` in the fault"),
        ({"kind": "nat-drop", "for": "5s"}, "instant"),
        ({"kind": "offline", "share": "50%"}, "one device"),
        ({"kind": "suspend"}, "background"),
        ({"kind": "restart"}, "own server"),
        ([], "JSON object"),
    ],
)
def test_a_fault_that_cannot_be_fired_gets_400_and_the_reason(shared, table, words):
    assert words in shared.control("/faults", table, 400)["error"]


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [("GET", {}, 405), ("POST", {"Origin": "null"}, 403), ("POST", {"Host": "page.test"}, 403)],
)
def test_only_a_post_that_is_not_from_a_page_is_obeyed(shared, method, headers, status):
    response = shared.ask(method, "/faults", '{"kind": "outage"}', headers, shared.control_url)
    assert (response.status, shared.control("/seen")["faults"]) == (status, [])


def test_the_scenarios_faults_wait_for_their_anchors(start):
    accepted = fault("offline", "0s", more='after = "accepted"')
    proxy = start(
        scenario(
            fault("network", "0s", more='rtt = "3ms"')
            + fault("kill", "0s")
            + accepted
            + fault("handover", "59s")
        )
    )

    def fired():
        return [each["kind"] for each in proxy.control("/seen")["faults"]]

    assert fired() == []
    proxy.ask("GET", "/a")
    assert fired() == ["network"]
    proxy.submit()
    until(lambda: "offline" in fired())
    with pytest.raises(ConnectionResetError):
        proxy.ask("GET", "/a")
    proxy.process.send_signal(signal.SIGTERM)
    assert proxy.wait() == 3
    assert "your turn (kill)" in proxy.log
    events = json.loads((proxy.out / "proxy-history.json").read_text())["events"]
    first = {event["type"]: event["at"] for event in reversed(events)}
    assert first["FaultBegan"] == first["RequestSent"]
    assert proxy.result["skipped"] == ["kill at 0 s, back at once"]
    assert "never came: handover at 59 s" in proxy.summary


@pytest.mark.parametrize("way_out", ["q", "\x03"])
def test_keys_fire_faults_and_leaving_restores_the_terminal(start, way_out):
    keys, terminal = pty.openpty()
    before = termios.tcgetattr(terminal)
    proxy = start(
        stdin=terminal,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    assert termios.tcgetattr(terminal) != before
    os.write(keys, b"\x1b[H\x1bOPgn")  # Home and F1 end in the letters of two faults
    until(lambda: len(proxy.control("/seen")["faults"]) >= 2)
    assert proxy.ask("GET", "/a").status == 502
    os.write(keys, b"g")
    until(lambda: proxy.ask("GET", "/a").status == 200)
    os.write(keys, way_out.encode())
    assert proxy.wait() == 3
    assert [each["kind"] for each in proxy.result["faults"]] == ["outage", "nat-drop"]
    assert termios.tcgetattr(terminal) == before
    os.close(keys)
    os.close(terminal)
