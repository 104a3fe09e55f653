"""WebSocket. As with the standard API, the app never sees why a handshake was refused."""

from contextlib import closing, suppress

from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import LocalProtocolError

from chaoslab_clients import api
from chaoslab_clients.attempt import Failure
from chaoslab_clients.follower import Follower
from chaoslab_clients.http import MAX_BODY_BYTES, BodyTooLarge


async def follow(follower: Follower) -> None:
    request = api.socket(follower.job, follower.cursor)
    protocol = WSConnection(ConnectionType.CLIENT)
    with (
        follower.attempt_stream("socket") as watchdog,
        closing(await follower.platform.network.connect()) as socket,
    ):
        socket.send(protocol.send(events.Request(request.host, request.target)))
        text = ""
        while not follower.end:
            data = await socket.receive()
            if not data:
                raise Failure("connection closed")
            protocol.receive_data(data)
            for event in protocol.events():
                if isinstance(event, events.TextMessage):
                    text += event.data
                    if len(text) > MAX_BODY_BYTES:
                        raise BodyTooLarge(f"a message is longer than {MAX_BODY_BYTES} characters")
                    if event.message_finished:
                        follower.heard(watchdog)
                        follower.take(api.read_message(text))
                        text = ""
                elif isinstance(event, events.Ping):
                    socket.send(protocol.send(event.response()))
                elif isinstance(event, events.RejectConnection):
                    raise Failure(str(event.status_code))
                elif isinstance(event, events.CloseConnection) and not follower.end:
                    raise Failure("socket closed")
        with suppress(LocalProtocolError):
            socket.send(protocol.send(events.CloseConnection(1000)))
