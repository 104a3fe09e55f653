"""The parent of every guest process: it forks them, and sees that none outlives the lab.

A request is one byte, with descriptors attached, so that many of the lab's processes can share the
socket. The first descriptor is a channel for that request alone. On it the server writes the new
process's ID. When the lab writes to it, or dies, the server kills it and writes its status.
"""

import faulthandler
import gc
import importlib
import json
import os
import resource
import select
import signal
import socket
import sys
from contextlib import suppress
from types import ModuleType
from typing import NoReturn

from chaoslab_guest import seccomp

GUEST = b"g"  # channel, socket, output, stacks, folder; and for a rehearsal, a file for its notes
PRELOAD = b"p"  # channel, notes
DUMP_STACKS = signal.SIGVTALRM  # which apps have no use for

_poll, _kill = select.poll, os.kill  # before they are patched


def main(descriptor: int, command: list[str]) -> NoReturn:
    """Serves until the lab has gone. With a `command`, each process runs that, and not Python."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # whichever process of the lab started it
    signal.signal(signal.SIGINT, signal.default_int_handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.chdir("/")
    control = socket.socket(fileno=descriptor)
    events = _poll()
    events.register(control, select.POLLIN)
    if not command:
        _module("boot").prepare()
        _module("preload")
    children: dict[int, int] = {}  # by channel
    while control.fileno() >= 0 or children:
        for ready, _ in events.poll():
            if ready in children:
                events.unregister(ready)
                _end(children.pop(ready), ready)
                continue
            kind, descriptors, _, _ = socket.recv_fds(control, 1, 6)
            if not kind:
                events.unregister(control)
                control.close()
                continue
            channel, *given = descriptors
            if kind == PRELOAD:
                _module("preload").preload(*given)
                _tell(channel, 0)
                os.close(channel)
            elif pid := os.fork():
                children[channel] = pid
                events.register(channel, select.POLLIN)
                _tell(channel, pid)
            else:
                for others in (control.detach(), channel, *children):
                    os.close(others)
                _become_guest(command, *given)
            for passed in given:
                os.close(passed)
    os._exit(0)


def _module(name: str) -> ModuleType:
    """One of this package's. A server that only starts a command needs none of them."""
    return importlib.import_module(f"chaoslab_guest.{name}")


def _end(pid: int, channel: int) -> None:
    _kill(pid, signal.SIGKILL)
    _tell(channel, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os.close(channel)


def _tell(channel: int, number: int) -> None:
    with suppress(ConnectionError):
        os.write(channel, b"%d\n" % number)


def _become_guest(
    command: list[str], lab: int, output: int, stacks: int, folder: int, notes: int | None = None
) -> NoReturn:
    try:
        seccomp.die_with_parent()
        os.fchdir(folder)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(folder)
        os.close(output)
        if command:
            os.set_inheritable(lab, True)
            os.execvp(command[0], [*command, str(lab)])
        faulthandler.enable(stacks)
        faulthandler.register(DUMP_STACKS, stacks)
        connection = socket.socket(fileno=lab)
        settings = json.loads(_read_line(connection))
        if notes is not None:
            _module("preload").rehearse(notes, settings)
        _module("guards").seal(settings["role"])
        gc.freeze()  # which also has the collector run at the same moments in every process
        _module("boot").serve(connection, settings)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    os._exit(1)


def _read_line(lab: socket.socket) -> bytes:
    """One line, and nothing of the step that follows it."""
    line = b""
    while not line.endswith(b"\n"):
        waiting = lab.recv(1 << 16, socket.MSG_PEEK)
        if not waiting:
            os._exit(0)
        line += lab.recv(waiting.find(b"\n") + 1 or len(waiting))
    return line
