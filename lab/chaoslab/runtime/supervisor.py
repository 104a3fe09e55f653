"""Runs a program, and kills its process group when standard input ends.

The lab holds the other end of that pipe, so the program cannot outlive it, even after `kill -9`.
"""

import os
import signal
import subprocess
import sys
import threading


def _kill_group_when_released() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    try:
        program = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, close_fds=False)
    except OSError as error:
        sys.exit(f"cannot run {sys.argv[1]}: {error.strerror}")
    threading.Thread(target=_kill_group_when_released, daemon=True).start()
    status = program.wait()
    sys.exit(128 - status if status < 0 else status)
