"""A worker: a Locust worker, its devices and their Toxiproxy, for one command of a master."""

import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import trio

from chaoslab.engines.live.channel import MASTER_GONE, HostSettings
from chaoslab.engines.live.cluster.handshake import Secured, ask, secure
from chaoslab.engines.live.cluster.layout import JOIN_WITHIN_S
from chaoslab.engines.live.cluster.offer import JOIN, LOCUST, Offer, consider
from chaoslab.engines.live.locust.process import run_locust
from chaoslab.engines.live.toxiproxy.api import ToxiproxyApi
from chaoslab.engines.live.toxiproxy.program import run_toxiproxy
from chaoslab.errors import LabError, UsageError
from chaoslab.runtime.sockets import LOOPBACK, Address, listen, splice
from chaoslab.target_file.origins import is_loopback

_ANSWER_S = 60
_WAY_S = 10
_TIDY_S = 30


async def work(
    master: Address, token: str, toxiproxy: Path | Address, folder: Path, say: Callable[[str], None]
) -> None:
    """Joins a master and plays its shard of the runs.

    `toxiproxy` is the program to start, or the API of one that is running on this host.
    """
    prefix = f"chaoslab-{secrets.token_hex(4)}-"
    async with trio.open_nursery() as background:
        if isinstance(toxiproxy, Path):
            relay = Address(LOOPBACK, await background.start(run_toxiproxy, toxiproxy, folder))
        else:
            relay = await _on_this_host(toxiproxy)
        api = ToxiproxyApi(relay)
        await api.ping()
        try:
            # Whatever can be refused is refused before it has a place, so another can take that.
            await _require_way(api, prefix)
            say(f"Waiting for the master at {master}...")
            async with await _reach(master) as connection:
                stream, name = await _join(master, connection, token, say)
                peer = Address(*connection.socket.getpeername())
                listener, port = await listen()
                background.start_soon(
                    trio.serve_listeners, partial(_tunnel, peer, token), [listener]
                )
                options = ["--worker", "--master-host", LOOPBACK, "--master-port", str(port)]
                await _play(
                    stream,
                    partial(HostSettings, toxiproxy=relay, name=name, prefix=prefix),
                    options,
                    folder,
                )
        finally:
            if isinstance(toxiproxy, Address):
                with trio.move_on_after(_TIDY_S, shield=True), suppress(LabError):
                    await api.remove_proxies(prefix)
        background.cancel_scope.cancel()


async def _play(
    master: Secured, settings: Callable[[int], HostSettings], options: list[str], folder: Path
) -> None:
    """Runs Locust and its devices' process, whose messages go to the master through this one."""
    ours, theirs = trio.socket.socketpair()
    with theirs:
        async with trio.open_nursery() as carrying:
            carrying.start_soon(splice, master, trio.SocketStream(ours))
            try:
                await run_locust(options, folder, settings(theirs.fileno()), **_authorities())
            except LabError as error:
                raise LabError(MASTER_GONE) if MASTER_GONE in str(error) else error from None
            carrying.cancel_scope.cancel()


async def _join(
    master: Address, connection: trio.SocketStream, token: str, say: Callable[[str], None]
) -> tuple[Secured, str]:
    """Takes a place, and gives the name that the master knows this worker by."""
    try:
        with trio.fail_after(_ANSWER_S):
            stream = await secure(connection, token)
            offered = await ask(stream, JOIN)
        if name := offered:  # an empty line says that the master is full
            offer = msgspec.json.decode(offered, type=Offer)
            if offer.target and not offer.target.stays_with_master:
                say("Trying one job on the target...")
            acceptance = await consider(offer, connection)
            with trio.fail_after(_ANSWER_S):
                name = await ask(stream, msgspec.json.encode(acceptance))
    except (trio.BrokenResourceError, trio.TooSlowError, msgspec.DecodeError):
        raise LabError(f"{master} did not answer as a master of this release does.") from None
    if not name:
        raise UsageError("The master has all the workers that it asked for. Raise its --workers.")
    say(f"Joined as {name.decode()}, for up to {offer.devices:,} devices.")
    return stream, name.decode()


def _authorities() -> dict[str, str]:
    """The variables that name trusted authorities, for a process in another folder."""
    named = (name for name in ("SSL_CERT_FILE", "SSL_CERT_DIR") if os.environ.get(name))
    return {name: str(Path(os.environ[name]).absolute()) for name in named}


async def _on_this_host(toxiproxy: Address) -> Address:
    if not is_loopback(toxiproxy.host):
        raise UsageError(
            f"--toxiproxy {toxiproxy}: Toxiproxy has no TLS, so it must be on this host's "
            "loopback. Give its port alone, or leave the option out to have one started."
        )
    return await _resolve(toxiproxy)


async def _resolve(address: Address) -> Address:
    try:
        found = await trio.socket.getaddrinfo(*address, socket.AF_INET, socket.SOCK_STREAM)
    except OSError as error:
        raise UsageError(f"Cannot find {address.host}: {error}") from None
    return Address(str(found[0][4][0]), address.port)


async def _reach(master: Address) -> trio.SocketStream:
    """Connects to the master, which may start later. In a container, so may its name."""
    problem = "no answer"
    with trio.move_on_after(JOIN_WITHIN_S):
        while True:
            try:
                return await trio.open_tcp_stream(*await _resolve(master))
            except (OSError, UsageError) as error:
                problem = str(error)
            await trio.sleep(0.25)
    raise LabError(
        f"No master at {master} within {JOIN_WITHIN_S} s ({problem}). Is its --listen an address "
        "that this host can reach?"
    )


async def _require_way(api: ToxiproxyApi, prefix: str) -> None:
    """Checks for a path through Toxiproxy and back.

    Without one, this worker's devices would seem to have met a network fault.
    """
    listener, port = await listen()
    async with listener:
        entrance = await api.create_proxy(f"{prefix}trial", Address(LOOPBACK, port))
        with trio.move_on_after(_WAY_S), suppress(OSError):
            async with await trio.open_tcp_stream(api.host, entrance), await listener.accept():
                return
    raise UsageError(
        f"There is no way through Toxiproxy at {api.host} and back. It must share this worker's "
        "network, as a container does with `--network host`."
    )


async def _tunnel(master: Address, token: str, locust: trio.SocketStream) -> None:
    with suppress(OSError, trio.BrokenResourceError):  # Locust tries again
        async with locust, await trio.open_tcp_stream(*master) as connection:
            stream = await secure(connection, token)
            await ask(stream, LOCUST)
            await splice(locust, stream)
