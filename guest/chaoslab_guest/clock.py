"""The standard library's clocks, on the current guest's virtual time."""

import datetime
import sys
import time
import warnings
from typing import Any, TypeVar

from chaoslab_guest import host
from chaoslab_guest.patching import replace_functions, set_on_builtin_type

_Date = TypeVar("_Date", bound=datetime.date)
_Datetime = TypeVar("_Datetime", bound=datetime.datetime)

reads = 0  # of any clock, by anything in this process

# Code does not expect two reads to be equal: it orders rows by them, makes IDs of them and divides
# by their difference. So each further read at one instant is a microsecond later, up to this many.
_MOST_TICKS = 1000
_WALL_CLOCKS = {getattr(time, name, 5) for name in ("CLOCK_REALTIME", "CLOCK_TAI", "COARSE")}
_gmtime, _localtime, _ctime = time.gmtime, time.localtime, time.ctime
_asctime, _strftime = time.asctime, time.strftime


def _ticks() -> int:
    global reads
    reads += 1
    guest = host.guest
    ticks = guest.ticks
    if ticks < _MOST_TICKS:
        guest.ticks = ticks + 1
    return ticks


class _Clocks:
    """What replaces the functions of `time`.

    They are bound methods because, like the originals and unlike functions, those can be kept as a
    class's attribute and still be called without `self`.
    """

    def time(self) -> float:
        return host.epoch + host.guest.wall + _ticks() * 1e-6

    def time_ns(self) -> int:
        return round(host.epoch) * 10**9 + round(host.guest.wall * 1e9) + _ticks() * 1000

    def monotonic(self) -> float:
        global reads
        reads += 1
        return host.guest.now

    def monotonic_ns(self) -> int:
        return round(self.monotonic() * 1e9) + _ticks() * 1000

    def perf_counter(self) -> float:
        return host.guest.now + _ticks() * 1e-6

    perf_counter_ns = monotonic_ns
    # Computing takes no virtual time, but these too must be the same in every run.
    process_time = thread_time = perf_counter
    process_time_ns = thread_time_ns = monotonic_ns

    def clock_gettime(self, clock: int, /) -> float:
        return self.time() if clock in _WALL_CLOCKS else self.monotonic()

    def clock_gettime_ns(self, clock: int, /) -> int:
        return self.time_ns() if clock in _WALL_CLOCKS else self.monotonic_ns()

    def gmtime(self, seconds: float | None = None, /) -> Any:
        return _gmtime(self.time() if seconds is None else seconds)

    def localtime(self, seconds: float | None = None, /) -> Any:
        return _localtime(self.time() if seconds is None else seconds)

    def ctime(self, seconds: float | None = None, /) -> str:
        return _ctime(self.time() if seconds is None else seconds)

    def asctime(self, when: Any = None, /) -> str:
        return _asctime(self.localtime() if when is None else when)

    def strftime(self, pattern: str, when: Any = None, /) -> str:
        return _strftime(pattern, self.localtime() if when is None else when)


_clocks = _Clocks()


def unix_time() -> float:
    """The wall clock, for the guest's own use: this read does not count."""
    return host.epoch + host.guest.wall


def _now(cls: type[_Datetime], tz: datetime.tzinfo | None = None) -> _Datetime:
    return cls.fromtimestamp(_clocks.time(), tz)


def _utcnow(cls: type[_Datetime]) -> _Datetime:
    if sys.version_info >= (3, 12):
        warnings.warn("datetime.datetime.utcnow() is deprecated", DeprecationWarning, stacklevel=2)
    return _now(cls, datetime.UTC).replace(tzinfo=None)


def _today(cls: type[_Date]) -> _Date:
    return cls.fromtimestamp(_clocks.time())


def install() -> None:
    names = [name for name in vars(_Clocks) if not name.startswith("_") and hasattr(time, name)]
    replace_functions({getattr(time, name): getattr(_clocks, name) for name in names})
    # The classes stay the real ones, since compiled libraries check for them.
    methods: Any = (
        (datetime.datetime, "now", _now),
        (datetime.datetime, "utcnow", _utcnow),
        (datetime.date, "today", _today),
    )
    for cls, name, function in methods:
        # Django writes a field's default into its migrations by these names.
        function.__name__, function.__qualname__ = name, f"{cls.__name__}.{name}"
        set_on_builtin_type(cls, name, classmethod(function))
