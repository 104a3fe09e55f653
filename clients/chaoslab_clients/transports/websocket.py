"""WebSocket. As with the standard API, the app never sees why a handshake was refused."""

from contextlib import closing, nullcontext, suppress

from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import LocalProtocolError

from chaoslab_clients.follower import Follower, Transport
from chaoslab_clients.http.messages import MAX_BODY_BYTES, TooLarge
from chaoslab_clients.platform import Socket
from chaoslab_clients.requester import Failure


async def follow(follower: Follower) -> None:
    outbox, job, cursor = follower.outbox, follower.job, follower.cursor
    subscription = outbox.channel(job, cursor) if outbox else follower.api.socket(job, cursor)
    request = subscription.request
    handshake = events.Request(
        request.host,
        request.target,
        extra_headers=request.header_pairs,
        subprotocols=[subscription.subprotocol] if subscription.subprotocol else [],
    )
    protocol = WSConnection(ConnectionType.CLIENT)
    with (
        follower.attempt_stream("socket") as watchdog,
        closing(await follower.platform.network.connect(request.origin)) as socket,
        outbox.writing_to(lambda text: _send(socket, protocol, events.TextMessage(text)))
        if outbox
        else nullcontext(),
    ):
        socket.send(protocol.send(handshake))
        message = bytearray()
        while not follower.end:
            data = await socket.receive()
            if not data:
                raise Failure("connection closed")
            protocol.receive_data(data)
            for event in protocol.events():
                if isinstance(event, events.TextMessage | events.BytesMessage):
                    # Some servers send their JSON in binary frames.
                    message += event.data.encode() if isinstance(event.data, str) else event.data
                    if len(message) > MAX_BODY_BYTES:
                        raise TooLarge("a message is longer than 1 MiB")
                    if event.message_finished:
                        follower.heard(watchdog)
                        text = message.decode(errors="replace")
                        if not (outbox and outbox.take_receipt(text)):
                            follower.take(follower.api.read_message(text))
                        message.clear()
                elif isinstance(event, events.AcceptConnection):
                    follower.socket_has_opened = True
                    if subscription.first_message:
                        _send(socket, protocol, events.TextMessage(subscription.first_message))
                elif isinstance(event, events.Ping):
                    _send(socket, protocol, event.response())
                elif isinstance(event, events.RejectConnection):
                    raise Failure(str(event.status_code), event.status_code, hidden=True)
                elif isinstance(event, events.CloseConnection) and not follower.end:
                    raise Failure("socket closed")
        _send(socket, protocol, events.CloseConnection(1000))


def _send(socket: Socket, protocol: WSConnection, event: events.Event) -> None:
    with suppress(LocalProtocolError):  # the other end has closed already
        socket.send(protocol.send(event))


TRANSPORT = Transport(
    name="websocket",
    words="WebSocket",
    meaning="One WebSocket, which also carries the person's messages",
    strategy="websocket",
    follow=follow,
    route="socket",
    streams=True,
    own_socket=True,
)
