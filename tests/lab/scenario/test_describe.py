"""Scenarios in plain English."""

import pytest

from chaoslab.config.times import Range
from chaoslab.faults.network import NetworkOptions
from chaoslab.faults.record import Fault
from chaoslab.scenario.describe import assumptions, describe_fault
from chaoslab.scenario.load import parse


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (
            Fault("suspend", Range(30, 30), Range(110, 110), share=0.5),
            "suspend at 30 s for 1 min 50 s on 50% of devices, connections silent",
        ),
        (Fault("nat-drop", Range(1, 2), after="tap"), "nat-drop 1 s to 2 s after the first tap"),
        (
            Fault("kill", after="accepted"),
            "kill right after the first job is accepted, back at once",
        ),
        (
            Fault("network", options=NetworkOptions(loss=0.07, bandwidth=5e5)),
            "network at 0 s until the end, 7% packet loss each way, 500 kbit/s each way",
        ),
    ],
)
def test_faults(fault: Fault, words: str) -> None:
    assert describe_fault(fault) == words


def test_assumptions() -> None:
    text = """
        duration = "1h"
        devices = { count = 5, operations = 3, overlap = true, tap_again_after = "4s" }
        job = { duration = "20..30s", failure_rate = "5%", progress_events = 0 }
        network = { nat_idle = "90s", tls = false }
        proxy = { buffering = "always", websocket = false, capacity = 1 }
    """
    assert dict(assumptions(parse(text, "trial")).values()) == {
        "Devices": "3 web and 2 mobile; first tap at 0 s; 3 operations each, the next 5 s after "
        "the last tap; an impatient second tap after 4 s",
        "Jobs": "each takes 20 s to 30 s, with no progress events; 5% fail",
        "Network": "100 ms round trip; no packet loss; no bandwidth limit; the NAT forgets a "
        "connection idle for 1 min 30 s; no TLS handshake",
        "Proxy": "holds every response until it ends; refuses WebSocket; serves 1 request a "
        "second, and the rest get 503",
        "Server": "a heartbeat every 15 s; long polls held for up to 15 s; keys kept for 1 day",
        "Patience": "a person waits 1 min for a result that exists",
        "Radio": "energy is a model, not a measurement: 260 ms to wake at 1.21 W; transfer at "
        "1.2 W, plus 0.438 W per Mbit/s up and 0.052 W down; then up for 10 s at 1.06 W",
    }
