"""Puts a process on the virtual clock, and runs the role that the lab gives it."""

import importlib
import socket
import sys
from functools import cache
from typing import Any

from chaoslab_guest import (
    clock,
    file_times,
    files,
    guards,
    host,
    loop,
    ordering,
    randomness,
    real_time,
    sqlite,
    threads,
)


@cache
def prepare() -> None:
    """Installs every patch. It needs no lab and starts no thread, so a fork may follow."""
    files.install()
    clock.install()
    file_times.install()
    real_time.install()
    randomness.install()
    threads.install()
    sqlite.install()
    ordering.install()
    loop.install()
    importlib.import_module("chaoslab_guest.server").prepare()
    guards.install()


def serve(lab: socket.socket, settings: dict[str, Any]) -> None:
    """Never returns."""
    prepare()
    host.epoch = settings["epoch"]
    files.begin(settings["folder"], settings["path"])
    file_times.begin()
    sqlite.begin()
    sys.path.insert(0, settings["path"])
    role = importlib.import_module(f"chaoslab_guest.{settings['role']}")
    if settings["role"] == "client":
        host.begin(lab, lambda guest: role.main(settings, guest.options))
    else:
        host.begin(lab)
        role.main(settings["entry"])
