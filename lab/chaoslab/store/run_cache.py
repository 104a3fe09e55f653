"""A folder's cache of checked runs, which spares later commands the checking of its histories.

A run is taken from it only for the very bytes of its history, and only if the same code put it
there. It can be deleted at any time: a cache that is missing, damaged or unwritable is no error.
"""

import gc
import hashlib
import io
import pickle
import sys
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import is_dataclass, replace
from pathlib import Path

import msgspec

import chaoslab_reports
from chaoslab.store.manifest import CACHE, replace_file
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.run import Run, assess
from chaoslab_reports.history.stored import read

WORTH_SAVING_BYTES = 1_000_000  # of histories; fewer are checked in about 0.2 s

_RECORDS = ("chaoslab_reports.checker.", "chaoslab_reports.history.")


def _hash_of_code() -> bytes | None:
    """Identifies all the code that a checked run depends on. None if its source is not at hand."""
    if not (files := sorted(Path(chaoslab_reports.__file__).parent.rglob("*.py"))):
        return None
    found = hashlib.sha256(f"{sys.version} {msgspec.__version__}".encode())
    try:
        for file in (*files, Path(__file__)):
            found.update(hashlib.sha256(file.read_bytes()).digest())
    except OSError:
        return None
    return found.digest()


# Taken with the imports, or an upgrade during a long run would vouch for the old code's figures.
_CODE = _hash_of_code()


class _Entry(msgspec.Struct, array_like=True):
    """One checked run."""

    key: bytes  # of the code and the history that gave it
    by_kind: bool
    run: bytes


class _RecordsOnly(pickle.Unpickler):
    """Builds the checker's records and nothing else, since a folder may come from anyone.

    A typed format would not do: it would give back a count among the metrics as a float.
    """

    def find_class(self, module: str, name: str) -> type:
        home = sys.modules.get(module) if module.startswith(_RECORDS) else None
        found = vars(home).get(name) if home else None
        if isinstance(found, type) and found.__module__ == module and _is_record(found):
            return found
        raise pickle.UnpicklingError(f"{module}.{name} is not a record of the checker")


def _is_record(kind: type) -> bool:
    return is_dataclass(kind) or issubclass(kind, msgspec.Struct | tuple)


class RunCache:
    """The checked runs of one folder, by the names of their histories."""

    def __init__(self, folder: Path) -> None:
        self._entries: dict[str, _Entry] = {}
        self._unsaved: dict[str, tuple[bytes, bool, Run]] = {}
        self._checked_bytes = 0
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            if (file := folder / CACHE).is_file():
                self._entries = msgspec.msgpack.decode(file.read_bytes(), type=dict[str, _Entry])

    def assess(self, name: str, history: bytes, *, by_kind: bool) -> Run:
        """The run that a stored history gives: from the cache, or else from the checker."""
        key = hashlib.sha256(b"%b%a%b" % (_CODE or b"", list(METRICS), history)).digest()
        if run := self._known(name, key, by_kind):
            return run if by_kind else replace(run, metrics_by_kind={})
        run = assess(read(io.BytesIO(history)), by_kind=by_kind)
        self._unsaved[name] = key, by_kind, run
        self._checked_bytes += len(history)
        return run

    def _known(self, name: str, key: bytes, by_kind: bool) -> Run | None:
        if (unsaved := self._unsaved.get(name)) and unsaved[0] == key and unsaved[1] >= by_kind:
            return unsaved[2]
        entry = self._entries.get(name)
        return _load(entry.run) if entry and entry.key == key and entry.by_kind >= by_kind else None

    def save(self, folder: Path, names: Collection[str]) -> None:
        """Stores the runs of those histories, if that will spare the next command any time."""
        if self._checked_bytes < WORTH_SAVING_BYTES or not _CODE:
            return
        for name, (key, by_kind, run) in self._unsaved.items():
            self._entries[name] = _Entry(key, by_kind, zlib.compress(pickle.dumps(run), 1))
        self._unsaved, self._checked_bytes = {}, 0
        kept = {name: entry for name, entry in self._entries.items() if name in names}
        with suppress(OSError):
            replace_file(folder / CACHE, msgspec.msgpack.encode(kept))


def _load(stored: bytes) -> Run | None:
    was_enabled = gc.isenabled()
    gc.disable()  # none of this is garbage, and looking for some would take most of the time
    try:
        run = _RecordsOnly(io.BytesIO(zlib.decompress(stored))).load()  # zlib has a checksum
    except Exception:  # a bad pickle can raise anything
        return None
    finally:
        if was_enabled:
            gc.enable()
    return run if isinstance(run, Run) else None
