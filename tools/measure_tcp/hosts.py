"""Hosts in network namespaces, each with one device and no other way out.

The namespaces have no names, so the kernel deletes them when this process ends, however it ends.
"""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from pathlib import Path

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
TUNSETIFF = 0x400454CA
IFF_TUN, IFF_NO_PI = 0x0001, 0x1000


def _unshare(flag: int, kind: str) -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(flag):
        number = ctypes.get_errno()
        raise OSError(number, f"cannot make a {kind} namespace: {os.strerror(number)}")


def become_own_root() -> None:
    """Gain the right to make hosts, and lose any over the machine's own network.

    The process must have only one thread.
    """
    user, group = os.geteuid(), os.getegid()
    try:
        _unshare(CLONE_NEWUSER, "user")
    except OSError:
        if user == 0:
            return  # root can make hosts anyway
        raise
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")


def enter_new_host(address: str) -> int:
    """Move this thread into a new namespace, and return the wire: its only device."""
    _unshare(CLONE_NEWNET, "network")
    wire = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(wire, TUNSETIFF, struct.pack("16sH22x", b"wire", IFF_TUN | IFF_NO_PI))
    ip(f"address add {address}/24 dev wire")
    # A long queue, so that no packet is dropped by accident.
    ip("link set wire txqueuelen 20000 up")
    # Otherwise each trial would start from what the ones before it had learnt.
    set_tcp("no_metrics_save", 1)
    return wire


def ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


def set_tcp(name: str, value: int) -> None:
    """For the host that this thread is in."""
    Path(f"/proc/sys/net/ipv4/tcp_{name}").write_text(str(value))


def new_socket() -> socket.socket:
    made = socket.socket()
    made.setblocking(False)
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"cubic")
    return made
