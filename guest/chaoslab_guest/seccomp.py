"""A kernel filter on this process, for the connections and programs that compiled code starts.

Linux turns each such system call into SIGSYS, before it has any effect. The signal goes to the
calling thread, so the handler can read the call's arguments and the Python stack above it. If that
thread has blocked signals, the process dies of SIGSYS, and the lab explains.
"""

import ctypes
import errno
import os
import signal
import socket
import struct
import sys
from collections.abc import Callable
from typing import NamedTuple


class _Machine(NamedTuple):
    architecture: int  # AUDIT_ARCH
    calls: dict[str, int]
    arguments: tuple[int, ...]  # where each is in a ucontext_t, counted in words
    result: int


_MACHINES = {
    "x86_64": _Machine(
        0xC000003E,
        {"connect": 42, "sendto": 44, "sendmsg": 46, "listen": 50, "sendmmsg": 307}
        | {"clone": 56, "fork": 57, "vfork": 58, "execve": 59, "execveat": 322},
        (13, 14, 17, 7, 5),
        18,
    ),
    "aarch64": _Machine(
        0xC00000B7,
        {"connect": 203, "sendto": 206, "sendmsg": 211, "listen": 201, "sendmmsg": 269}
        | {"clone": 220, "execve": 221, "execveat": 281},
        (23, 24, 25, 26, 27),
        23,
    ),
}
# A filter cannot see what these two do. Told that they do not exist, callers use the older calls.
_IO_URING_SETUP, _CLONE3 = 425, 435
_CLONE_THREAD = 0x10000
# The C library asks these about users and hosts, and reads files in /etc if they are not there.
_NAME_SERVICES = ("/var/run/nscd/", "/run/nscd/", "/run/systemd/userdb/", "/var/lib/sss/pipes/nss")

_LOAD, _IF_EQUAL, _IF_SET, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _TRAP, _ERRNO = 0x7FFF0000, 0x30000, 0x50000
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_SET_PARENT_DEATH_SIGNAL, _SET_SECCOMP, _SET_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 1, 22, 36, 38
_FILTER_MODE = 2
_SA_SIGINFO = 4

_Handler = ctypes.CFUNCTYPE(
    None, ctypes.c_int, ctypes.POINTER(ctypes.c_int), ctypes.POINTER(ctypes.c_long)
)
_libc = ctypes.CDLL(None)
_installed: list[object] = []  # keeps the handler alive


def install(refuse: Callable[[str], object]) -> bool:
    """Has `refuse` called with what each call would have done. False if this system cannot."""
    machine = _MACHINES.get(os.uname().machine)
    if sys.platform != "linux" or machine is None or sys.maxsize < 2**32:
        return False
    names = {number: name for name, number in machine.calls.items()}

    def trapped(_: int, info: list[int], context: list[int]) -> None:
        arguments = [context[at] for at in machine.arguments]
        context[machine.result] = _judge(names[info[6]], arguments, refuse)

    handler = _Handler(trapped)
    _installed.append(handler)
    action = struct.pack("P128xi12x", ctypes.cast(handler, ctypes.c_void_p).value, _SA_SIGINFO)
    _libc.sigaction(signal.SIGSYS, action, None)
    rules = _rules(machine)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = ctypes.create_string_buffer(struct.pack("HP", len(rules), ctypes.addressof(code)))
    return _prctl(_SET_NO_NEW_PRIVILEGES, 1) and _prctl(
        _SET_SECCOMP, _FILTER_MODE, ctypes.addressof(program)
    )


def die_with_parent() -> None:
    _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant that loses its own."""
    _prctl(_SET_SUBREAPER, 1)


def _prctl(option: int, first: int, second: int = 0) -> bool:
    arguments = map(ctypes.c_ulong, (first, second, 0, 0))
    return sys.platform == "linux" and not _libc.prctl(option, *arguments)


def _rules(machine: _Machine) -> list[tuple[int, int, int, int]]:
    """Classic BPF: an operation, how many rules to skip if true and if false, and a value."""
    allow, trap = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _TRAP)
    address_length = (_LOAD, 0, 0, _ARGUMENTS_AT + 5 * 8)
    flags = (_LOAD, 0, 0, _ARGUMENTS_AT)
    calls = machine.calls
    verdicts = {number: [trap] for number in calls.values()} | {
        calls["sendto"]: [address_length, (_IF_EQUAL, 0, 1, 0), allow, trap],  # `send` has none
        calls["clone"]: [flags, (_IF_SET, 0, 1, _CLONE_THREAD), allow, trap],
        _CLONE3: [(_RETURN, 0, 0, _ERRNO | errno.ENOSYS)],
        _IO_URING_SETUP: [(_RETURN, 0, 0, _ERRNO | errno.ENOSYS)],
    }
    rules = [(_LOAD, 0, 0, _ARCHITECTURE_AT), (_IF_EQUAL, 1, 0, machine.architecture), trap]
    rules.append((_LOAD, 0, 0, _NUMBER_AT))
    for number, verdict in verdicts.items():
        rules += [(_IF_EQUAL, 0, len(verdict), number), *verdict]
    return [*rules, allow]


def _judge(call: str, arguments: list[int], refuse: Callable[[str], object]) -> int:
    """Refuses a call, or gives the result of a harmless one."""
    if call in ("connect", "sendto"):
        address = arguments[1 if call == "connect" else 4]
        family = ctypes.c_ushort.from_address(address).value
        if family == socket.AF_NETLINK and call == "sendto":  # it asks for the network interfaces
            return os.write(arguments[0], ctypes.string_at(arguments[1], arguments[2]))
        place = _place(family, address)
        if place.startswith(_NAME_SERVICES):
            return -errno.ENOENT
        verb = "connect" if call == "connect" else "send"
        refuse("look up a host by DNS" if place.endswith(":53") else f"{verb} to {place}")
    elif call == "listen":
        refuse("listen on a port of its own")
    elif call.startswith("send"):
        refuse(f"send on a socket ({call})")
    else:
        refuse(f"start another process ({call})")
    return -errno.EPERM


def _place(family: int, address: int) -> str:
    port = int.from_bytes(ctypes.string_at(address + 2, 2))
    if family == socket.AF_INET:
        return f"{socket.inet_ntop(family, ctypes.string_at(address + 4, 4))}:{port}"
    if family == socket.AF_INET6:
        return f"[{socket.inet_ntop(family, ctypes.string_at(address + 8, 16))}]:{port}"
    if family == socket.AF_UNIX:
        return os.fsdecode(ctypes.string_at(address + 2)) or "an abstract Unix socket"
    return f"a socket of family {family}"
