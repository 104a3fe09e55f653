"""The standard library's sources of randomness, seeded for each guest."""

import os
import random
import time
import uuid
import zlib
from typing import Any

from chaoslab_guest import host
from chaoslab_guest.patching import after_import, replace_functions

draws = 0  # from any source, by anything in this process

_CORES = 4  # thread pools are sized by it, and a run must replay on another machine
_FIRST_PID = 1 << 23  # past any real one, so that a signal sent to it hits no stranger
_seed, _kill = random.Random.seed, os.kill


class _Sources:
    """What replaces the originals. As in `clock`, they are bound methods."""

    def urandom(self, size: int, flags: int = 0) -> bytes:
        global draws
        draws += 1
        return host.guest.entropy.randbytes(size)

    def random(self) -> float:
        return _generator().random()

    def getrandbits(self, bits: int) -> int:
        return _generator().getrandbits(bits)

    def seed(self, a: Any = None, version: int = 2) -> None:
        _generator().seed(a, version)

    def getstate(self) -> tuple[Any, ...]:
        return _generator().getstate()

    def setstate(self, state: tuple[Any, ...]) -> None:
        _generator().setstate(state)

    def getpid(self) -> int:
        if not host.started():
            return host.real_getpid()
        return _FIRST_PID + zlib.crc32(host.guest.seed.encode()) % _FIRST_PID

    def cpu_count(self) -> int:
        return _CORES

    def kill(self, pid: int, signal: int, /) -> None:
        _kill(_real_pid(pid), signal)


_sources = _Sources()


def _generator() -> random.Random:
    global draws
    draws += 1
    return host.guest.random


def _seed_from_entropy(self: random.Random, a: Any = None, version: int = 2) -> None:
    _seed(self, _sources.urandom(32) if a is None else a, version)


def _real_pid(pid: int | None) -> int:
    return host.real_getpid() if pid is None or pid == _sources.getpid() else pid


def _show_psutil_the_real_pid(psutil: Any) -> None:
    original = psutil.Process.__init__
    psutil.Process.__init__ = lambda self, pid=None: original(self, _real_pid(pid))


def _uuid7(
    timestamp: int | None = None, nanos: int | None = None, *, nanoseconds: int | None = None
) -> int:
    if nanoseconds is None:
        nanoseconds = time.time_ns() if timestamp is None else timestamp * 10**9 + (nanos or 0)
    milliseconds, rest = divmod(nanoseconds, 10**6)
    tail = int.from_bytes(_sources.urandom(8)) >> 2
    return milliseconds << 80 | 7 << 76 | rest // 1000 << 64 | 2 << 62 | tail


def _seed_uuid_utils(compiled: Any) -> None:
    """LangChain's and LangGraph's IDs come from Rust, which asks the system for both its parts."""
    compiled._uuid4_int, compiled._uuid7_int = lambda: uuid.uuid4().int, _uuid7
    compiled.uuid4 = lambda: compiled.UUID(int=uuid.uuid4().int)
    compiled.uuid7 = lambda *args, **options: compiled.UUID(int=_uuid7(*args, **options))


def install() -> None:
    replacements: dict[Any, object] = {
        os.urandom: _sources.urandom,
        getattr(os, "getrandom", os.urandom): _sources.urandom,
        os.getpid: _sources.getpid,
        os.cpu_count: _sources.cpu_count,
        getattr(os, "process_cpu_count", os.cpu_count): _sources.cpu_count,
        os.kill: _sources.kill,
        random.random: _sources.random,
        random.getrandbits: _sources.getrandbits,
    }
    replace_functions(replacements)
    random.Random.seed = _seed_from_entropy  # type: ignore[method-assign]
    # The module's other functions are methods of this one generator, and draw through these.
    for name in ("random", "getrandbits", "seed", "getstate", "setstate"):
        for owner in (random, vars(random)["_inst"]):
            setattr(owner, name, getattr(_sources, name))
    # uuid1 would ask the system's own library, and run a program to learn the hardware address.
    vars(uuid).update(_generate_time_safe=None, _node=0x02_00_00_00_00_01)
    after_import("uuid_utils._uuid_utils", _seed_uuid_utils)
    after_import("psutil", _show_psutil_the_real_pid)
