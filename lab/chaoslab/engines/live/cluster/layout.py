"""Where the parts of a live run are: by default all on this machine, and on loopback."""

import os
import socket
from contextlib import suppress
from dataclasses import dataclass, field

from chaoslab.errors import UsageError
from chaoslab.runtime.processes import TOKEN_VARIABLE
from chaoslab.runtime.sockets import LOOPBACK, Address

MASTER_PORT = 5557
WEB_PORT = 8089
TOXIPROXY_PORT = 8474
JOIN_WITHIN_S = 300  # how long the master and its workers wait for each other

_SHORTEST_TOKEN = 16
# The least, in Toxiproxy: a listener, and two sockets for one connection. Faults and further
# connections take more, and a part of the lab that runs out says so.
_FILES_PER_DEVICE = 3


@dataclass(frozen=True)
class Layout:
    """How many workers a live run has, where they join, and where Locust's page is."""

    workers: int = 0  # none: the devices live on this machine
    listen: Address = field(default=Address(LOOPBACK, MASTER_PORT))
    token: str = field(default="", repr=False)
    web: Address | None = None


def read_address(text: str, usual_port: int, what: str) -> Address:
    """Reads HOST:PORT, HOST or PORT. A port alone is on loopback."""
    host, colon, port = text.partition(":")
    if not colon:
        host, port = (LOOPBACK, text) if text.isdecimal() else (text, str(usual_port))
    if not (host.isascii() and all(0 < len(label) < 64 for label in host.split("."))) or not (
        port.isdecimal() and len(port) < 6 and 0 < int(port) < 65536
    ):
        raise UsageError(
            f"{what}: expected HOST:PORT, HOST or PORT, with a name or an IPv4 address and a port "
            f"from 1 to 65535; found {text!r}."
        )
    return Address(host, int(port))


def read_token() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if len(token) < _SHORTEST_TOKEN:
        raise UsageError(
            f"Set {TOKEN_VARIABLE} to one secret of at least {_SHORTEST_TOKEN} characters, the "
            "same for the master and its workers. `openssl rand -hex 16` makes one."
        )
    return token


def require_free(address: Address, option: str) -> None:
    try:
        socket.create_server(address).close()
    except OSError as error:
        raise UsageError(f"Cannot listen on {address}: {error}. Change {option}.") from None


def allow_open_files(devices: int) -> None:
    """Raises the limit on open files, here and for child processes, or says that it cannot."""
    import resource  # Unix alone has it, and `sim` must import this file anywhere

    needed = 256 + _FILES_PER_DEVICE * devices
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return
    # macOS calls its hard limit infinite, and then refuses more than it likes.
    for wanted in (needed, 3 * needed, 24 * needed) if hard == resource.RLIM_INFINITY else (hard,):
        if soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    if (allowed := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) < needed:
        raise UsageError(
            f"{devices} live devices need at least {needed} open files, and the limit is "
            f"{allowed}. Raise it (`ulimit -Hn`), or use fewer --devices."
        )
