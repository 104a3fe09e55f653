"""WebSocket. As with the standard API, the app never sees why a handshake was refused."""

from contextlib import closing, nullcontext, suppress
from functools import partial

import trio
from wsproto import ConnectionType, WSConnection, events
from wsproto.connection import ConnectionState
from wsproto.utilities import LocalProtocolError

from chaoslab_clients.api import Subscription
from chaoslab_clients.follower import Follower, Transport
from chaoslab_clients.http.client import HttpClient
from chaoslab_clients.http.connection import PingUnanswered, ping_until_unanswered
from chaoslab_clients.http.messages import MAX_BODY_BYTES, Request, TooLarge
from chaoslab_clients.platform import Platform, Socket
from chaoslab_clients.requester import UNREADABLE, Failure


async def follow(follower: Follower) -> None:
    outbox, job, cursor = follower.outbox, follower.job, follower.cursor
    subscription = outbox.channel(job, cursor) if outbox else follower.api.socket(job, cursor)
    platform, protocol = follower.platform, WSConnection(ConnectionType.CLIENT)
    http, request = follower.requester.http, subscription.request
    account = http.account

    def say(text: str | None) -> None:
        if text:
            _send(socket, protocol, events.TextMessage(account.filled(text) if account else text))

    with (
        follower.attempt_stream("socket") as watchdog,
        closing(await _connect(platform, request.origin)) as socket,
        closing(_Pings(http, socket, protocol)) as pings,
        outbox.writing_to(lambda text: _send(socket, protocol, events.TextMessage(text)))
        if outbox
        else nullcontext(),
    ):
        if account:  # a login is a short request, which does not wait out the watchdog
            with platform.clock.timeout(follower.safeguards.short_timeout):
                request = await http.signed(request)
        socket.send(protocol.send(_handshake(request, subscription)))
        login = account.version if account else 0
        message = bytearray()
        while not follower.end:
            if not (data := await _receive(platform, socket, protocol, pings)):
                raise Failure("connection closed")
            protocol.receive_data(data)
            for event in protocol.events():
                if isinstance(event, events.Message):
                    # Some servers send their JSON in binary frames.
                    message += event.data.encode() if isinstance(event.data, str) else event.data
                    if len(message) > MAX_BODY_BYTES:
                        raise TooLarge("a message is longer than 1 MiB")
                    if event.message_finished:
                        follower.heard(watchdog)
                        text = message.decode(errors="replace")
                        say(subscription.reply(text))
                        if not (outbox and outbox.take_receipt(text)):
                            follower.take(follower.api.read_message(text))
                        message.clear()
                elif isinstance(event, events.AcceptConnection):
                    follower.socket_has_opened = follower.stream_answered = True
                    pings.start()
                    say(subscription.first_message)
                elif isinstance(event, events.Ping):
                    _send(socket, protocol, event.response())
                elif isinstance(event, events.Pong):
                    pings.answered = True
                elif isinstance(event, events.RejectConnection):
                    status = event.status_code  # a 200 is some page, such as a captive portal's
                    if account:
                        account.expire(login, status)
                    raise Failure(UNREADABLE if status == 200 else str(status), status, hidden=True)
                elif isinstance(event, events.CloseConnection) and not follower.end:
                    raise Failure("socket closed")
        _send(socket, protocol, events.CloseConnection(1000))


def _handshake(request: Request, subscription: Subscription) -> events.Request:
    return events.Request(
        request.host,
        request.target,
        extra_headers=request.header_pairs,
        subprotocols=[subscription.subprotocol] if subscription.subprotocol else [],
    )


async def _connect(platform: Platform, origin: str) -> Socket:
    with platform.stack_clock.timeout(platform.stack.socket_timeout):
        return await platform.network.connect(origin)


async def _receive(
    platform: Platform, socket: Socket, protocol: WSConnection, pings: "_Pings"
) -> bytes:
    if protocol.state is ConnectionState.CONNECTING:
        # The handshake is a request like any other. An open socket has no read timeout.
        with platform.stack_clock.timeout(platform.stack.timeout):
            return await socket.receive()
    try:
        data = await socket.receive()
    except OSError:
        if not pings.gave_up:
            raise
    if pings.gave_up:
        raise PingUnanswered("ping unanswered")
    return data


class _Pings:
    """The stack's own pings on an open socket, which it closes if one goes unanswered."""

    def __init__(self, http: HttpClient, socket: Socket, protocol: WSConnection) -> None:
        self.answered = self.gave_up = False
        self._http, self._socket, self._protocol = http, socket, protocol
        self._scope = trio.CancelScope()

    def start(self) -> None:
        if self._http.ping and self._http.nursery:
            self._http.nursery.start_soon(partial(self._run, self._http.ping))

    def close(self) -> None:
        self._scope.cancel()

    async def _run(self, every: float) -> None:
        with self._scope:
            await ping_until_unanswered(self._http.clock, every, self._ping, lambda: self.answered)
            self.gave_up = True
            self._socket.close()

    def _ping(self) -> None:
        self.answered = False
        _send(self._socket, self._protocol, events.Ping())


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
