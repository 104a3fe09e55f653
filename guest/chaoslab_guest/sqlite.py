"""Puts SQLite on virtual time.

SQLite sleeps, reads the clock and seeds its random numbers through a table of functions, its VFS.
Those entries are replaced. So SQLite itself still decides when to wait for a lock, and for how
long, and every one of its date functions tells the virtual time.
"""

import functools
import os
import re
import sys
import time
from collections.abc import Callable
from typing import Any

from chaoslab_guest import files, latency, scheduler
from chaoslab_guest.locks import RLock

_JULIAN_MS_AT_UNIX_EPOCH = 210_866_760_000_000
_CANNOT_OPEN, _READ_ONLY_JOURNAL = 14, 0x801
_COMMENTS = r"(?:\s|--[^\n]*+|/\*.*?\*/)*+"
_WRITE = re.compile(rf"(?is){_COMMENTS}(?:WITH\b.*?\)\s*)?(?:INSERT|UPDATE|DELETE|REPLACE)\s")
_COMMIT = re.compile(rf"(?is){_COMMENTS}(?:COMMIT|END)\b")
_after_fork: list[Callable[[], object]] = []
_kept: list[object] = []  # what SQLite has pointers to


def install() -> None:
    """Patches `sqlite3`, if this Python has it."""
    try:
        import sqlite3
    except ImportError:
        return
    real_connect = sqlite3.connect
    connection, cursor = _classes(sqlite3)
    virtual = _replace_vfs(sqlite3.Connection(":memory:"))

    @functools.wraps(real_connect)
    def connect(*args: Any, **options: Any) -> Any:
        if not virtual:
            scheduler.stop(
                "SQLite cannot be put on the virtual clock in this Python. Use a CPython that has "
                "ctypes, or the live engine."
            )
        if len(args) < 6:
            options.setdefault("factory", connection)
        return real_connect(*args, **options)

    for name in ("sqlite3", "sqlite3.dbapi2"):
        vars(sys.modules[name]).update(connect=connect, Connection=connection, Cursor=cursor)


def begin() -> None:
    """Makes SQLite forget any random numbers that it drew before the fork."""
    for forget in _after_fork:
        forget()


def _classes(sqlite3: Any) -> tuple[type, type]:
    """Subclasses whose statements take time, and which one thread at a time is inside.

    A thread that waits for the database does so inside SQLite, with its connection's mutex. Any
    other that came to the same connection would block there for real, and hang the guest.
    """
    real_connection, real_cursor = sqlite3.Connection, sqlite3.Cursor

    def in_turn(method: Any, lock_of: Callable[[Any], RLock], takes_time: bool) -> Any:
        @functools.wraps(method)
        def call(self: Any, /, *args: Any, **options: Any) -> Any:
            with lock_of(self):
                if takes_time and args and _makes_visible(self.connection, args[0]):
                    latency.write()
                result = method(self, *args, **options)
            if takes_time:
                latency.call()
            return result

        return call

    def own(connection: Any) -> RLock:
        return connection._turn  # type: ignore[no-any-return]

    def connections(cursor: Any) -> RLock:
        return cursor.connection._turn  # type: ignore[no-any-return]

    def ending(method: Any, commits: bool) -> Any:
        @functools.wraps(method)
        def call(self: Any, /, *args: Any) -> Any:
            with self._turn:
                was_open = self.in_transaction
                if was_open and commits:
                    latency.write()
                result = method(self, *args)
            if was_open:
                latency.call()
            return result

        return call

    def by_cursor(name: str) -> Any:
        @functools.wraps(getattr(real_connection, name))
        def call(self: Any, /, *args: Any) -> Any:
            return getattr(Connection.cursor(self), name)(*args)

        return call

    class Cursor(real_cursor):  # type: ignore[misc, valid-type]
        pass

    class Connection(real_connection):  # type: ignore[misc, valid-type]
        def __new__(cls, *args: Any, **options: Any) -> Any:
            self = super().__new__(cls)
            self._turn = RLock()
            return self

        def cursor(self, factory: Any = Cursor) -> Any:
            return super().cursor(factory)

    for name in ("execute", "executemany", "executescript"):
        setattr(Cursor, name, in_turn(getattr(real_cursor, name), connections, True))
        setattr(Connection, name, by_cursor(name))
    for name in ("fetchone", "fetchmany", "fetchall", "__next__", "close"):
        setattr(Cursor, name, in_turn(getattr(real_cursor, name), connections, False))
    for name in ("commit", "rollback", "__exit__"):
        setattr(Connection, name, ending(getattr(real_connection, name), name != "rollback"))
    for name in ("close", "backup", "blobopen", "create_function", "set_trace_callback"):
        setattr(Connection, name, in_turn(getattr(real_connection, name), own, False))
    for kind in (Connection, Cursor):
        kind.__module__, kind.__qualname__ = "sqlite3", kind.__name__
    return Connection, Cursor


def _makes_visible(connection: Any, statement: object) -> bool:
    """Whether it commits, or writes outside a transaction."""
    pattern = _COMMIT if connection.in_transaction else _WRITE
    return isinstance(statement, str) and bool(pattern.match(statement))


def _replace_vfs(connection: Any) -> bool:
    """Replaces the default VFS's clock, sleep, randomness, paths and fsync. False if it cannot."""
    try:
        from ctypes import (
            CFUNCTYPE,
            POINTER,
            Structure,
            addressof,
            c_char_p,
            c_int,
            c_int64,
            cast,
            memmove,
        )
        from ctypes import c_void_p as address
    except ImportError:
        return False
    if sys.implementation.name != "cpython":
        return False

    def pointers(names: str) -> list[tuple[str, Any]]:
        return [(name, address) for name in names.split()]

    class Vfs(Structure):  # sqlite3_vfs, as far as its version 2
        _fields_ = [
            *[(name, c_int) for name in ("iVersion", "szOsFile", "mxPathname")],
            ("pNext", address),
            ("zName", c_char_p),
            *pointers("pAppData xOpen xDelete xAccess xFullPathname xDlOpen xDlError xDlSym"),
            *pointers("xDlClose xRandomness xSleep xCurrentTime xGetLastError xCurrentTimeInt64"),
        ]

    class IoMethods(Structure):  # sqlite3_io_methods, version 3
        _fields_ = [
            ("iVersion", c_int),
            *pointers("xClose xRead xWrite xTruncate xSync"),
            ("rest", address * 13),
        ]

    def callback(function: Callable[..., int], *parameters: Any) -> int | None:
        _kept.append(pointer := CFUNCTYPE(c_int, *parameters)(function))
        return cast(pointer, address).value

    # Many builds of Python hide SQLite's symbols. But a Connection begins with its sqlite3*, and
    # that begins with its VFS.
    database = address.from_address(id(connection) + object.__basicsize__).value or 0
    vfs = Vfs.from_address(address.from_address(database).value or 0)
    connection.close()
    if not 2 <= vfs.iVersion <= 3:
        return False

    def sleep(_: int, microseconds: int) -> int:
        scheduler.sleep(microseconds / 1e6)
        return microseconds

    def current_time(_: int, result: Any) -> int:
        result[0] = _JULIAN_MS_AT_UNIX_EPOCH + int(time.time() * 1000)
        return 0

    def randomness(_: int, size: int, result: int) -> int:
        memmove(result, os.urandom(size), size)
        return size

    # What is written outlives a killed process without fsync, which only guards against power cuts.
    opening = (address, address, POINTER(address), c_int, address)
    real_open = CFUNCTYPE(c_int, *opening)(vfs.xOpen)
    no_sync = callback(lambda file, flags: 0, address, c_int)

    @functools.cache
    def without_sync(methods: int) -> IoMethods:
        copy = IoMethods.from_buffer_copy(IoMethods.from_address(methods))
        copy.xSync = no_sync
        return copy

    def open_file(vfs: int, name: int, file: Any, flags: int, flags_out: int) -> int:
        status: int = real_open(vfs, name, file, flags, flags_out)
        if status == 0 and file[0]:
            file[0] = addressof(without_sync(file[0]))
        return status

    # SQLite seeds itself anew whenever a new process first tries to open a file.
    no_file = (address * vfs.szOsFile)()
    no_opening = (addressof(vfs), b"/dev/null/none", no_file, _READ_ONLY_JOURNAL, None)
    _after_fork.append(functools.partial(real_open, *no_opening))

    naming = (address, c_char_p, c_int, address)
    real_full_path = CFUNCTYPE(c_int, *naming)(vfs.xFullPathname)

    def full_path(vfs: int, name: bytes, size: int, result: int) -> int:
        try:
            name = os.fsencode(files.private(os.fsdecode(name)))
        except OSError:
            return _CANNOT_OPEN
        return real_full_path(vfs, name, size, result)  # type: ignore[no-any-return]

    replacements = {
        "xFullPathname": callback(full_path, *naming),
        "xSleep": callback(sleep, address, c_int),
        "xCurrentTimeInt64": callback(current_time, address, POINTER(c_int64)),
        "xRandomness": callback(randomness, address, c_int, address),
        "xOpen": callback(open_file, *opening),
    }
    # The default is first in a list. A URI may name any other, such as unix-excl.
    unix_open = vfs.xOpen
    while True:
        if vfs.xOpen == unix_open:
            for name, pointer in replacements.items():
                setattr(vfs, name, pointer)
        if not vfs.pNext:
            return True
        vfs = Vfs.from_address(vfs.pNext)
