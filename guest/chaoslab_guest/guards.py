"""Stops the run when a user's code reaches for something real.

Whatever is outside this process runs on real time, so a key there never expires, and the app would
pass. The run is stopped, and nothing is raised, since an app may swallow an error.
"""

import _posixsubprocess
import ctypes.util
import importlib.util
import ipaddress
import os
import re
import shlex
import socket
import sys
import sysconfig
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from chaoslab_guest import scheduler, seccomp

# What to call with the arguments of each audit event. One hook serves all, as each slows `id()`.
on_audit: defaultdict[str, list[Callable[..., object]]] = defaultdict(list)

_WAYS_OUT = {
    "server": "Give the app a fake in its place, such as fakeredis, SQLite or a stub, or use the "
    "live engine: start the app yourself, and put `base_url` in place of `app` in the target file.",
    "client": "A client may reach only `device.address`, with httpx, aiohttp or websockets on "
    "asyncio. Give it a fake for anything else, or run it on real time behind `chaoslab proxy`.",
}
# Libraries that open their connections in compiled code.
_DRIVERS = (
    "psycopg psycopg2 MySQLdb mariadb _mysql_connector pyodbc pymssql oracledb cx_Oracle grpc "
    "confluent_kafka zmq pycurl curl_cffi pylibmc ldap couchbase aerospike temporalio glide"
)
# Databases that tell the time, and wait for their locks, in compiled code.
_EMBEDDED = ("apsw", "duckdb", "pysqlite3", "sqlean", "libsql", "libsql_experimental")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_OURS = str(Path(__file__).parent) + os.sep
_MOST_FRAMES = 6

_role, _sealed = "server", False


def install() -> None:
    """Guards what Python code can do. It is called before any of the user's code is imported."""
    for event in ("getaddrinfo", "gethostbyname", "gethostbyaddr", "getnameinfo"):
        on_audit[f"socket.{event}"].append(lambda host, *_: refuse(f"look up {_text(host)} by DNS"))
    on_audit["socket.connect"].append(lambda _, to: refuse(f"connect to {_text(to)}"))
    for event in ("socket.sendto", "socket.sendmsg"):
        on_audit[event].append(lambda _, to: to and refuse(f"send to {_text(to)}"))
    on_audit["subprocess.Popen"].append(lambda _, command, *rest: _run(command))
    for event in ("os.system", "os.exec", "os.posix_spawn"):
        on_audit[event].append(lambda command, *_: _run(command))
    for event in ("os.fork", "os.forkpty"):
        on_audit[event].append(lambda: _sealed and refuse("fork a process"))
    on_audit["import"].append(_refuse_embedded)
    sys.addaudithook(_audit)

    patches: list[tuple[object, str, Callable[..., object]]] = [
        # These look a name up before they raise their audit event, or raise none.
        (socket.socket, "connect", lambda _, to: refuse(f"connect to {_text(to)}")),
        (socket.socket, "connect_ex", lambda _, to: refuse(f"connect to {_text(to)}")),
        (socket.socket, "sendto", lambda _, *rest: refuse(f"send to {_text(rest[-1])}")),
        (socket.socket, "listen", lambda *_: refuse("listen on a port of its own")),
        (_posixsubprocess, "fork_exec", lambda command, *_: _run(command)),
        # Asking after this machine is harmless, and common at import.
        (socket, "getaddrinfo", _getaddrinfo),
        (socket, "gethostbyname", lambda host: _gethostbyname_ex(host)[2][0]),
        (socket, "gethostbyname_ex", _gethostbyname_ex),
        (socket, "gethostbyaddr", _gethostbyaddr),
    ]
    if sys.platform == "linux":
        patches.append((ctypes.util, "find_library", _find_library))
    for owner, name, patch in patches:
        setattr(owner, name, patch)


def seal(role: str) -> None:
    """Guards what compiled code can do, too. After this the process can never fork."""
    global _role, _sealed
    _role, _sealed = role, True
    if not seccomp.install(lambda what: refuse(f"{what}, in compiled code")):
        on_audit["import"].append(_refuse_driver)


def refuse(what: str) -> NoReturn:
    """Stops the run, because the user's code tried to do `what`, such as "connect to db:5432"."""
    is_local = _role == "server" and re.match(r"connect to (localhost|127\.0\.0\.1):\d+$", what)
    _stop(
        f"The {_subject()} tried to {what}{where() or '.'}\n"
        "That is outside the virtual clock, so no verdict could be trusted. The call was not made. "
        + _WAYS_OUT[_role]
        + (" If the app was calling its own URL, use httpx.ASGITransport." if is_local else "")
    )


def stop_in_own_code(problem: str) -> None:
    """Stops the run as soon as this thread is in the user's own code, and adds where that is."""

    def watch(frame: FrameType, event: str, _: object) -> None:
        # A task is resumed from its outermost call inwards, so the first return is the deepest.
        frames = list(traceback.walk_stack(frame)) if event == "return" else []
        if any(is_own(each.f_code.co_filename) for each, _ in frames):
            _stop(f"{problem}\nIt keeps waking{describe(frames)}")

    sys.setprofile(watch)


def where() -> str:
    """The calls that led here, to end a sentence with: the user's own, and the library's last."""
    frames = list(traceback.walk_stack(sys._getframe()))
    if not any(is_own(frame.f_code.co_filename) for frame, _ in frames):
        # A thread that a library started: the code that is waiting for it says more.
        for top in sys._current_frames().values():
            waiting = list(traceback.walk_stack(top))
            frames += [each for each in waiting if is_own(each[0].f_code.co_filename)]
    return describe(frames)


def describe(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The same for any frames, of which the innermost comes first."""
    own, libraries = [], []
    for frame, line in frames:
        if is_own(file := frame.f_code.co_filename):
            own.append((frame, line))
        elif _is_installed(file) and not own and not file.startswith(_OURS):
            libraries.append((frame, line))
    shown = traceback.StackSummary.extract(reversed(libraries[:1] + own[:_MOST_FRAMES]))
    return ", at:\n" + "".join(shown.format()).rstrip() if shown else ""


def is_own(file: str) -> bool:
    """Whether a source file is the user's own, and not a library's."""
    return not (file.startswith(("<", _STANDARD_LIBRARY, _OURS)) or _is_installed(file))


def _is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in on_audit:
        for hook in on_audit[event]:
            hook(*arguments)


def _stop(text: str) -> NoReturn:
    try:
        scheduler.stop(text)
    finally:
        os._exit(2)


def _subject() -> str:
    return "app" if _role == "server" else "client"


def _text(address: object) -> str:
    if isinstance(address, tuple):
        host, port = _text(address[0]), address[1]
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return os.fsdecode(address) if isinstance(address, bytes) else str(address)


def _run(command: Any) -> NoReturn:
    callers = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None)}
    if callers & {"platform", "uuid"}:  # they ask about this machine, and manage with no answer
        raise FileNotFoundError(command)
    words = [_text(word) for word in command] if isinstance(command, list | tuple) else None
    refuse(f"run `{(shlex.join(words) if words else _text(command))[:200]}`")


def _refuse_driver(module: str, *_: object) -> None:
    if module in _DRIVERS.split() and importlib.util.find_spec(module):
        _stop(
            f"The {_subject()} imports {module}{where() or '.'}\n"
            "It connects in compiled code, which the lab can watch only on Linux, with seccomp. "
            + _WAYS_OUT[_role]
        )


def _refuse_embedded(module: str, *_: object) -> None:
    if module in _EMBEDDED and importlib.util.find_spec(module):
        _stop(
            f"The {_subject()} imports {module}{where() or '.'}\n"
            "That database keeps the real time, unlike Python's own sqlite3. " + _WAYS_OUT[_role]
        )


def _known_address(host: object) -> str | None:
    """A host's address, if that takes no lookup."""
    name = _text(host or "localhost")
    if name.lower() in ("localhost", socket.gethostname().lower()):
        return "127.0.0.1"
    with suppress(ValueError):
        return str(ipaddress.ip_address(name))
    return None


def _getaddrinfo(
    host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
) -> list[Any]:
    address = _known_address(host)
    if address is None:
        if flags & socket.AI_NUMERICHOST:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        refuse(f"look up {_text((host, port) if port else host)} by DNS")
    service = _text(port or 0)
    number = int(service) if service.isdigit() else socket.getservbyname(service)
    kind = socket.SocketKind(type or socket.SOCK_STREAM)
    if ":" in address:
        return [(socket.AF_INET6, kind, proto, "", (address, number, 0, 0))]
    return [(socket.AF_INET, kind, proto, "", (address, number))]


def _gethostbyname_ex(host: str) -> tuple[str, list[str], list[str]]:
    return host, [], [_known_address(host) or refuse(f"look up {host} by DNS")]


def _gethostbyaddr(host: str) -> tuple[str, list[str], list[str]]:
    if _known_address(host) not in ("127.0.0.1", "::1"):
        refuse(f"look up {host} by DNS")
    return "localhost", [], ["127.0.0.1"]


def _find_library(name: str) -> str | None:
    """`ctypes.util.find_library`, which would run ldconfig to read this cache, and then gcc."""
    listed = b""
    with suppress(OSError):
        listed = Path("/etc/ld.so.cache").read_bytes()
    for folder in [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), "/usr/lib", "/lib"]:
        with suppress(OSError):
            listed += os.fsencode("".join(f"\0{file}\0" for file in os.listdir(folder)))  # noqa: PTH208
    found = re.findall(rb"[\0/](lib%s\.so[.\d]*)(?=\0)" % re.escape(os.fsencode(name)), listed)
    # One with no version may be a linker's script.
    return os.fsdecode(min(found, key=lambda file: file.endswith(b".so"))) if found else None
