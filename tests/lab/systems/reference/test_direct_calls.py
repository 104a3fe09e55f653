"""A device gets the same bytes whether the gateway calls the app or goes through Hypercorn."""

import json
import re

import pytest
import trio
from wsproto.frame_protocol import FrameProtocol

from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.streams import Inbox
from chaoslab.runtime.virtual_clock import run_seeded
from chaoslab.scenario.load import parse
from chaoslab.systems.reference.server import ObservedServer
from chaoslab.systems.reference.system import reference_gateway
from chaoslab_reports.history.events import MessageStored

BODY = b'{"reference": "one", "duration": 20, "progressEvents": 2}'
SUBMIT = b"POST /jobs HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
HANDSHAKE = {
    "Host": "a",
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Version": "13",
}
FRAMES = FrameProtocol(client=True, extensions=[])
HANG_UP, LAST_WORD, CRASH = object(), object(), object()


def message(seq, size=3):
    return bytes(FRAMES.send_data(json.dumps({"seq": seq, "data": f"{seq} ".ljust(size, "x")})))


def converse(route, headers, steps, *, direct):
    """What the device hears after each step, what is stored, and how often Hypercorn is dialled."""
    # No heartbeat falls in the instant of the idle close, where either may come first.
    spec = RunSpec(parse('duration = "5m"\nserver.heartbeat = "14s"', "direct"), "websocket")

    async def main(scheduler):
        recorder, dialled = Recorder(scheduler.now), []
        server = ObservedServer(spec, recorder)

        def dial(sink):
            dialled.append(sink)
            return server.dial(sink)

        call = server.call if direct else None
        gateway = reference_gateway(spec.scenario.proxy, dial, scheduler, recorder, call)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(server.run, server.dial)
            await server.wait_until_up()
            submit = gateway.accept(0, answer := Inbox())
            submit.feed(SUBMIT + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY))
            await trio.sleep(1)
            job = re.search(r'"jobId":"(\w+)"', answer.take().decode())[1]
            lines = "".join(f"{name}: {value}\r\n" for name, value in (HANDSHAKE | headers).items())
            handshake = f"GET /jobs/{route.format(job)} HTTP/1.1\r\n{lines}\r\n".encode()
            socket, heard = gateway.accept(0, inbox := Inbox()), []
            for step in (handshake, *steps, *[b""] * 100):
                if step is LAST_WORD:
                    socket.feed(message(1))
                    socket.close()
                elif step is HANG_UP:
                    socket.close()
                elif step is CRASH:
                    await server.crash()
                elif step:
                    socket.feed(step)
                await trio.sleep(1.01)
                heard.append((inbox.take(), inbox.ended))
            nursery.cancel_scope.cancel()
        stored = [event for event in recorder.events if isinstance(event, MessageStored)]
        return heard, stored, len(dialled)

    return run_seeded(main, 1)


FIRST = message(1)
DEFLATE = {"Sec-WebSocket-Extensions": "permessage-deflate"}
CASES = {
    "to the end": ("{}/socket", {}, [], b"completed"),
    "compressed": ("{}/socket", DEFLATE, [], b"permessage-deflate"),
    "a ping": ("{}/socket", {}, [bytes(FRAMES.ping(b"there?"))], b"there?"),
    "unread messages": ("{}/socket", {}, [message(1) * 30, bytes(FRAMES.close(1000))], b"\x88"),
    "too large for the route": ("{}/socket", {}, [message(1, 5000)], b"\x88\x02\x03\xf1"),
    "messages": ("{}/channel", {}, [message(1), message(2) + message(3)], b'"received":3'),
    "a flood": ("{}/channel", {}, [b"".join(map(message, range(1, 41)))], b'"received":40'),
    "in pieces": ("{}/channel", {}, [FIRST[:5], FIRST[5:]], b'"received":1'),
    "too long a message": ("{}/channel", {}, [message(1, 5000)], b"Send text like"),
    "too large a frame": ("{}/channel", {}, [message(1, 40_000)], b"\x88\x02\x03\xf1"),
    "no frame": ("{}/channel", {}, [b"\xff" * 20], b'"received":0'),
    "a hang-up": ("{}/channel", {}, [message(1), HANG_UP], b'"received":1'),
    "a message with the hang-up": ("{}/channel", {}, [LAST_WORD], b'"received":0'),
    "a crash": ("{}/channel", {}, [message(1), CRASH], b'"received":1'),
    "no such job": ("x{}/socket", {}, [], b"HTTP/1.1 404"),
    "no socket's route": ("{}/events", {}, [], b"HTTP/1.1 400"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_websocket_is_the_same_without_a_connection_to_hypercorn(case, caplog):
    *conversation, expected = CASES[case]
    heard, stored, dialled = converse(*conversation, direct=True)
    assert (heard, stored) == converse(*conversation, direct=False)[:2]
    assert expected in b"".join(data for data, _ in heard)
    assert (dialled, caplog.text) == (0, "")


@pytest.mark.parametrize("headers", [{"Sec-WebSocket-Version": "8"}, {"Upgrade": "other"}])
def test_any_other_upgrade_is_left_to_hypercorn(headers):
    heard, _, dialled = converse("{}/socket", headers, [], direct=True)
    assert (heard[0][0][:12], dialled) == (b"HTTP/1.1 400", 1)
