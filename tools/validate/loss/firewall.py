"""The nftables rules of the two hosts. Nothing else drops a packet.

A device's address is 10.K.x.y, where K is its row's place. Packets are dropped as they come in:
one dropped on its way out is an error to the TCP that sent it, which no network gives.
"""

import json
import subprocess
from collections.abc import Sequence
from ipaddress import IPv4Address

import trio

from .rows import Row

DEVICES = "10.0.0.0/8"
DOOMED = 1  # the DSCP of a packet that met a bad spell

_SCALE = 10_000


def address(place: int, number: int) -> str:
    return str(IPv4Address(f"10.{place}.0.1") + number)


def _last_lost(row: Row) -> int:
    return round(row.loss * _SCALE) - 1


def install(rows: Sequence[Row], *, on_device: bool) -> None:
    """In the host that this thread is in."""
    device, port = ("ip daddr", "tcp dport") if on_device else ("ip saddr", "tcp sport")
    chances = "\n".join(
        f"{device} 10.{place}.0.0/16 numgen random mod {_SCALE} <= {_last_lost(row)} goto lose"
        for place, row in enumerate(rows)
        if row.loss and not row.burst
    )
    rules = f"""
        table ip trials {{
            counter dropped {{}}
            set silent {{ type ipv4_addr . inet_service; flags timeout; }}
            chain lose {{ counter name dropped drop; }}
            chain incoming {{
                type filter hook input priority filter
                ip dscp {DOOMED} goto lose
                {device} . {port} @silent goto lose
                {chances}
            }}
        }}
    """
    subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True, capture_output=True)


async def silence(
    hosts: Sequence[str], ends: Sequence[tuple[str, int]], seconds: float | None
) -> None:
    """`hosts` are the paths of their namespaces, and `ends` the devices' addresses and ports."""
    timeout = f" timeout {round(seconds * 1000)}ms" if seconds else ""
    elements = ", ".join(f"{host} . {port}{timeout}" for host, port in ends)
    add = f"add element ip trials silent {{ {elements} }}"
    async with trio.open_nursery() as nursery:
        for host in hosts:
            nursery.start_soon(trio.run_process, ["nsenter", f"--net={host}", "nft", add])


def dropped(host: str) -> int:
    command = ["nsenter", f"--net={host}", "nft", "--json", "list counter ip trials dropped"]
    listing = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return int(listing["nftables"][-1]["counter"]["packets"])
