"""Sinks joined by real sockets on loopback."""

import socket

import pytest
import trio

from chaoslab.errors import LabError
from chaoslab.runtime.reactor import Reactor
from chaoslab.runtime.sockets import free_port
from chaoslab.runtime.streams import Inbox, connection_reset


@pytest.fixture
async def board(nursery):
    board = Reactor(trio.current_time)
    nursery.start_soon(board.run)
    return board


def connect(board):
    """The sink to write to, and the inbox at the far end."""
    far = Inbox()
    return board.dial(board.listen(lambda back: far), Inbox()), far


async def test_more_than_a_socket_holds_arrives_whole_before_the_close(board):
    near, far = connect(board)
    sent, received = bytes(range(256)) * 50_000, bytearray()
    near.feed(sent)
    near.close()
    near.feed(b"too late")
    while data := await far.receive():
        received += data
    assert received == sent


async def test_writes_made_together_arrive_together_and_a_reset_as_a_reset(board):
    near, far = connect(board)
    for _ in ("while connecting", "once connected"):
        near.feed(b"head")
        near.feed(b"body")
        assert await far.receive() == b"headbody"
    near.reset(connection_reset())
    with pytest.raises(ConnectionResetError):
        await far.receive()


async def test_a_closed_port_is_the_labs_failure_and_no_network_fault():
    async def dial():
        board = Reactor(trio.current_time)
        board.dial(free_port(), Inbox())
        await board.run()

    with pytest.raises(LabError, match="could not connect to its own port"):
        await dial()


def test_a_free_port_is_given_out_once_and_a_server_can_have_it():
    ports = [free_port() for _ in range(500)]
    assert len(set(ports)) == len(ports)
    socket.create_server(("127.0.0.1", ports[0])).close()
