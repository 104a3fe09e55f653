"""Gives files virtual times, so that an app can tell a file's age.

The system stamps a file with the real time. At the end of each step, the files that the guest wrote
are stamped again. That is on disk, so replicas and later lives read the same.
"""

import os
import sys
from contextlib import suppress
from time import time_ns as real_time_ns
from typing import Any

from chaoslab_guest import clock, files, host
from chaoslab_guest.patching import set_on_builtin_type

# These compare a time with one that they noted before, or pass it on.
_UNCONCERNED = ("importlib", "_frozen_importlib", "zipimport", "linecache", "shutil", "logging")
_stat, _utime, _listdir, _open = os.stat, os.utime, os.listdir, os.open
_real = dict(vars(os.stat_result))

_began_ns: int | None = None  # the real time at which the run's first guest did
_written: set[str] = set()  # in this step, or still open
_changed = False


def begin() -> None:
    global _began_ns
    marker = _open(os.environ["TMPDIR"] + "/.began", os.O_CREAT)
    _began_ns = _real["st_mtime_ns"].__get__(os.fstat(marker))
    os.close(marker)
    files.on_write.append(_note)
    host.after_step.append(_stamp)


def _note(path: str) -> None:
    global _changed
    _changed = True
    _written.update((path, path.rpartition(os.sep)[0]))


def _now_ns() -> int:
    return round(clock.unix_time() * 1e6) * 1000


def _is_real(nanoseconds: int) -> bool:
    return _began_ns is not None and _began_ns <= nanoseconds <= real_time_ns() + 10**9


def _stamp() -> None:
    global _changed
    if not _written:
        return
    now = _now_ns()
    still_open = _open_files() if _changed else None
    _changed = False
    for path in list(_written):
        try:
            status = _stat(path)
            if _is_real(_real["st_mtime_ns"].__get__(status)):
                _utime(path, ns=(now, now))
            if still_open is not None and _identity(status) not in still_open:
                _written.remove(path)
        except OSError:
            _written.remove(path)


def _open_files() -> set[tuple[int, int]]:
    found = set()
    for name in _listdir("/dev/fd"):
        with suppress(OSError):
            found.add(_identity(os.fstat(int(name))))
    return found


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _was_written(status: os.stat_result) -> bool:
    for path in _written:
        with suppress(OSError):
            if _identity(_stat(path)) == _identity(status):
                return True
    return False


def _virtual(name: str) -> property:
    # The times of a change and of creation cannot be set, so they follow that of the last write.
    source = "st_atime" if name.startswith("st_atime") else "st_mtime"
    is_ns = name.endswith("_ns")

    def read(status: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if _began_ns is None or caller.startswith(_UNCONCERNED):
            return _real[name].__get__(status)
        if not _is_real(_real[f"{source}_ns"].__get__(status)):
            return _real[f"{source}_ns" if is_ns else source].__get__(status)
        if source == "st_atime" or not _was_written(status):
            cause = "was last read" if source == "st_atime" else "was written by compiled code"
            host.stop(
                f"The code reads the {name} of a file that {cause} on real time, so its age would "
                "be wrong. Keep the time in the data itself, or use the live engine."
            )
        return _now_ns() if is_ns else clock.unix_time()

    return property(read)


def install() -> None:
    for name in _real:
        if name.startswith(("st_mtime", "st_atime", "st_ctime", "st_birthtime")):
            set_on_builtin_type(os.stat_result, name, _virtual(name))
