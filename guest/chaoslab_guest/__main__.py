"""A guest process. Its argument is the number of the socket that it shares with the lab."""

import importlib
import json
import socket
import sys


def _read_line(lab: socket.socket) -> bytes:
    """One line, and nothing of the step that follows it."""
    line = b""
    while not line.endswith(b"\n"):
        waiting = lab.recv(1 << 16, socket.MSG_PEEK)
        if not waiting:
            sys.exit()
        line += lab.recv(waiting.find(b"\n") + 1 or len(waiting))
    return line


if __name__ == "__main__":
    lab = socket.socket(fileno=int(sys.argv.pop(1)))
    importlib.import_module("chaoslab_guest.boot").serve(lab, json.loads(_read_line(lab)))
