"""A worker: a Locust worker, its devices and their Toxiproxy, for one command of a master."""

import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from chaoslab.engines.live.channel import HostSettings
from chaoslab.engines.live.cluster.handshake import Offer, ask, hear_offer, own_version, take_place
from chaoslab.engines.live.cluster.layout import JOIN_WITHIN_S, allow_open_files
from chaoslab.engines.live.locust.process import run_locust
from chaoslab.engines.live.toxiproxy.api import ToxiproxyApi
from chaoslab.engines.live.toxiproxy.program import run_toxiproxy
from chaoslab.errors import LabError, UsageError
from chaoslab.runtime.sockets import LOOPBACK, Address, listen, splice

_ANSWER_S = 30
_TIDY_S = 30


async def work(
    master: Address, token: str, toxiproxy: Path | Address, folder: Path, say: Callable[[str], None]
) -> None:
    """Joins a master and plays its shard of the runs.

    `toxiproxy` is the program to start, or the API of one that is running.
    """
    prefix = f"chaoslab-{secrets.token_hex(4)}-"
    async with trio.open_nursery() as background:
        if isinstance(toxiproxy, Path):
            relay = Address(LOOPBACK, await background.start(run_toxiproxy, toxiproxy, folder))
        else:
            relay = await _resolve(toxiproxy)
        api = ToxiproxyApi(relay)
        await api.ping()
        say(f"Waiting for the master at {master}...")
        stream = await _reach(master)
        try:
            peer = Address(*stream.socket.getpeername())
            # Whatever can be refused is refused before it has a place, so another can take that.
            try:
                with trio.fail_after(_ANSWER_S):
                    offer = await hear_offer(stream, token)
                    _require_fit(offer)
                    await _require_way(api, prefix, peer, offer.ticket)
                    name = await take_place(stream)
            except (trio.BrokenResourceError, trio.TooSlowError):
                raise LabError(f"{master} did not answer as a chaoslab master does.") from None
            say(f"Joined as {name}, for up to {offer.devices:,} devices.")
            listener, port = await listen()
            tunnel = partial(_tunnel, peer, offer.ticket)
            background.start_soon(trio.serve_listeners, tunnel, [listener])
            host = HostSettings(stream.socket.fileno(), relay, peer, offer.ticket, name, prefix)
            options = ["--worker", "--master-host", LOOPBACK, "--master-port", str(port)]
            await run_locust(options, folder, host)
        finally:
            stream.socket.close()
            if isinstance(toxiproxy, Address):
                with trio.move_on_after(_TIDY_S, shield=True), suppress(LabError):
                    await api.remove_proxies(prefix)
        background.cancel_scope.cancel()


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


def _require_fit(offer: Offer) -> None:
    if offer.version != own_version():
        raise UsageError(
            f"The master has {offer.version}, and this worker {own_version()}. Install the same."
        )
    if unset := [name for name in offer.variables if not os.environ.get(name, "").strip()]:
        raise UsageError(
            f"The master's target file needs {', '.join(unset)}. Values are not handed out: set "
            "them here as they are on the master."
        )
    allow_open_files(offer.devices)


async def _require_way(api: ToxiproxyApi, prefix: str, master: Address, ticket: str) -> None:
    """Checks for a path through Toxiproxy to the master.

    Without one, this worker's devices would seem to have met a network fault.
    """
    port = await api.create_proxy(f"{prefix}trial", master)
    with trio.move_on_after(_ANSWER_S / 3), suppress(OSError, trio.BrokenResourceError):
        async with await trio.open_tcp_stream(api.host, port) as stream:
            if await ask(stream, f"{ticket} echo".encode()) == b"echo":
                return
    raise UsageError(
        f"There is no way through Toxiproxy at {api.host} to the master at {master}. This host "
        "must reach all of Toxiproxy's ports, and Toxiproxy the master."
    )


async def _tunnel(master: Address, ticket: str, locust: trio.SocketStream) -> None:
    with suppress(OSError, trio.BrokenResourceError):  # Locust tries again
        await splice(locust, await trio.open_tcp_stream(*master), f"{ticket} locust\n".encode())
