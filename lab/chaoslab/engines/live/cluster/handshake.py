"""How a worker joins: each side proves that it has the token, which is itself never sent."""

import hmac
import secrets
import socket
from importlib.metadata import version

import msgspec
import trio

from chaoslab.errors import UsageError
from chaoslab.runtime.processes import TOKEN_VARIABLE

JOIN = b"chaoslab-join"
_LONGEST_LINE = 1 << 16


class Offer(msgspec.Struct):
    """What a worker needs to know before it takes a place."""

    version: str
    devices: int  # the most that it will get
    variables: list[str]  # the names that the target file takes from the environment
    ticket: str  # the first word of its other connections


def own_version() -> str:
    return f"chaoslab {version('chaoslab')} with Locust {version('locust')}"


async def read_line(stream: trio.SocketStream) -> tuple[bytes, bytes]:
    """Reads a line, and gives it with what came after. Raises BrokenResourceError if none comes."""
    read = b""
    while b"\n" not in read:
        if len(read) > _LONGEST_LINE or not (data := await stream.receive_some()):
            raise trio.BrokenResourceError
        read += data
    line, _, rest = read.partition(b"\n")
    return line, rest


async def ask(stream: trio.SocketStream, line: bytes) -> bytes:
    await stream.send_all(line + b"\n")
    return (await read_line(stream))[0]


def _proof(token: str, *words: bytes) -> bytes:
    key = token.encode(errors="surrogateescape")
    return hmac.new(key, b" ".join(words), "sha256").hexdigest().encode()


async def make_offer(
    stream: trio.SocketStream, token: str, theirs: bytes, offer: Offer
) -> str | None:
    """The master's side of the handshake.

    Gives the worker's name, if it has the token and accepts.
    """
    ours = secrets.token_hex(16).encode()
    # The worker goes first, so that a stranger gets nothing to test guesses against.
    if not hmac.compare_digest(await ask(stream, ours), _proof(token, b"worker", ours, theirs)):
        await stream.send_all(b"refused\n")
        return None
    text = msgspec.json.encode(offer)
    name = await ask(stream, _proof(token, b"master", ours, theirs, text) + b" " + text)
    return "".join(filter(str.isprintable, name.decode(errors="replace")))[:64]


async def hear_offer(stream: trio.SocketStream, token: str) -> Offer:
    """The worker's side of the handshake. It has no place until `take_place`."""
    ours = secrets.token_hex(16).encode()
    theirs = await ask(stream, JOIN + b" " + ours)
    answer = await ask(stream, _proof(token, b"worker", theirs, ours))
    proof, _, text = answer.partition(b" ")
    if not hmac.compare_digest(proof, _proof(token, b"master", theirs, ours, text)):
        raise UsageError(f"The master's {TOKEN_VARIABLE} is not this worker's. Set both alike.")
    return msgspec.json.decode(text, type=Offer)


async def take_place(stream: trio.SocketStream) -> str:
    """Accepts the offer, and gives the name that the master knows this worker by."""
    name = await ask(stream, socket.gethostname().encode())
    if not name:
        raise UsageError("The master has all the workers that it asked for. Raise its --workers.")
    return name.decode()
