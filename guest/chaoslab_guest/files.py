"""Copy-on-write for files outside the working folder, so that runs share nothing.

An app may keep its database beside its code, as Django does. Runs side by side would then meet
each other's keys, and would change the user's own data.

The first write to an outside directory gives it a shadow in the working folder, with a link to each
of its entries. From then on the shadow stands for it, and a link becomes a copy when it is written.
All of that is on disk, so replicas and later lives see the same.
"""

import builtins
import errno
import hashlib
import io
import os
import shutil
import sys
from collections.abc import Callable
from fnmatch import fnmatch
from functools import update_wrapper
from typing import Any

# Relative paths lead to the project's files, or the app would silently run without its settings.
# But not to these, which an earlier run of it has left.
_LEFT_BEHIND = ("*.db", "*.sqlite*", "*-wal", "*-shm", "*-journal", "*.log")
_STARTS_EMPTY = (
    "chaoslab: {} starts empty in each run. To start from a copy of your own, open it by an "
    "absolute path."
)

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_READS = ("to_read", "to_list", "to_inspect")
_SQLITE_PARTS = ("-wal", "-shm", "-journal", "")


class _Overlay:
    """Where each path leads, for one working folder. Its methods take absolute paths."""

    def __init__(self, folder: str, project: str) -> None:
        self._folder, self._project = os.path.realpath(folder) + os.sep, project
        self._shadows = os.path.join(self._folder, ".outside")
        self._inherited = {
            name
            for name in os.listdir(project)
            if not any(fnmatch(name, each) for each in _LEFT_BEHIND)
        } - {".tmp", ".outside", *os.listdir(folder)}

    def absolute(self, path: str) -> str:
        path = os.path.abspath(path)
        inside = path.removeprefix(self._folder)
        is_inherited = inside.partition(os.sep)[0] in self._inherited
        return os.path.join(self._project, inside) if is_inherited else path

    def hides(self, path: str) -> bool:
        """Whether a path in the working folder has a namesake in the project."""
        inside = os.path.abspath(path).removeprefix(self._folder)
        return not os.path.isabs(inside) and os.path.exists(os.path.join(self._project, inside))

    def to_read(self, path: str) -> str:
        return self._entry(path) if os.path.isdir(self._shadows) else path

    def to_list(self, path: str) -> str:
        return self._directory(path) if os.path.isdir(self._shadows) else path

    def to_inspect(self, path: str) -> str:
        """As `to_read`, for a call that would tell a shadow's link from what it stands for."""
        entry = self.to_read(path)
        stands_in = entry.startswith(self._shadows) and os.path.islink(entry)
        return os.readlink(entry) if stands_in and self._is_outside(entry) else entry

    def to_replace(self, path: str) -> str:
        """An entry that may be made or removed."""
        parent, name = os.path.split(self._entry(path))
        if (parent + os.sep).startswith(self._folder) or not os.path.isdir(parent):
            return os.path.join(parent, name)
        shadow = self._shadow_of(parent)
        names = os.listdir(parent)
        os.makedirs(shadow)
        for each in names:
            os.symlink(os.path.join(parent, each), os.path.join(shadow, each))
        return os.path.join(shadow, name)

    def to_make(self, path: str) -> str:
        entry = self.to_read(path)
        return entry if os.path.lexists(entry) else self.to_replace(path)

    def to_write(self, path: str) -> str:
        """A file whose content may be changed."""
        if os.path.exists(entry := self.to_read(path)) and not os.path.isfile(entry):
            return entry  # such as /dev/null
        entry = self.to_replace(path)
        if os.path.islink(entry) and self._is_outside(entry):
            original = os.path.realpath(entry)
            os.unlink(entry)
            if os.path.exists(original):
                shutil.copy2(original, entry)
        return entry

    def to_move(self, path: str) -> str:
        """An entry that is about to be removed as a directory, or renamed, with all in it."""
        entry = self.to_write(path)
        if os.path.isdir(entry) and self._is_outside(entry):
            entry, contents = self.to_replace(path), self._directory(path)
            os.unlink(entry)
            os.mkdir(entry)
            for name in os.listdir(contents):
                os.symlink(os.path.join(contents, name), os.path.join(entry, name))
        return entry

    def _is_outside(self, entry: str) -> bool:
        return not os.path.realpath(entry).startswith(self._folder)

    def _entry(self, path: str) -> str:
        parent, name = os.path.split(path)
        return os.path.join(self._directory(parent), name) if name else path

    def _directory(self, path: str) -> str:
        entry = self._entry(path)
        real = os.path.realpath(entry) if os.path.islink(entry) else entry
        shadow = self._shadow_of(real)
        return shadow if os.path.isdir(shadow) else real

    def _shadow_of(self, directory: str) -> str:
        return os.path.join(self._shadows, hashlib.sha256(os.fsencode(directory)).hexdigest()[:16])


on_write: list[Callable[[str], object]] = []  # each is told the real path, before the write
_overlay: _Overlay | None = None  # None before `begin`, and while it is itself at work


def begin(folder: str, project: str) -> None:
    """From now on, writes stay in `folder`."""
    global _overlay
    temporary = os.environ["TMPDIR"] = os.path.join(folder, ".tmp")
    os.makedirs(temporary, exist_ok=True)
    if "tempfile" in sys.modules:
        sys.modules["tempfile"].tempdir = None  # type: ignore[attr-defined]
    _overlay = _Overlay(folder, project)


def private(database: str) -> str:
    """The path by which SQLite, which does its own writing, is to open a database."""
    *_, path = (_located(database + part, "to_write") for part in _SQLITE_PARTS)
    if _overlay and not os.path.exists(database) and _overlay.hides(database):
        print(_STARTS_EMPTY.format(os.path.basename(database)), file=sys.stderr)
    return str(path)


def _located(path: Any, purpose: str, within: int | None = None) -> Any:
    """The path to use in place of `path`, which is itself if it leads nowhere else."""
    global _overlay
    overlay = _overlay
    is_listing = isinstance(path, int) and purpose == "to_list"
    if overlay is None or not (
        is_listing or (isinstance(path, str | bytes | os.PathLike) and path)
    ):
        return path
    _overlay = None
    try:
        typed = _path_of(path) if is_listing else os.fsdecode(path)
        typed = typed if within is None else os.path.join(_path_of(within), typed)
        found = getattr(overlay, purpose)(overlay.absolute(typed))
        if purpose not in _READS:
            for hook in on_write:
                hook(found)
        if found == os.path.abspath(typed):
            return path
        return os.fsencode(found) if isinstance(path, bytes) else found
    except OSError as error:
        if purpose in _READS or error.errno == errno.ENOTDIR:
            return path  # the call itself fails, in its own words
        raise
    finally:
        _overlay = overlay


def _path_of(directory: int) -> str:
    before = os.getcwd()
    os.fchdir(directory)
    try:
        return os.getcwd()
    finally:
        os.chdir(before)


class _Redirected:
    """A function whose first arguments are paths. Like a built-in, it does not become a method."""

    def __init__(self, function: Callable[..., Any], **purposes: str | Callable[..., str]) -> None:
        update_wrapper(self, function)
        self._function, self._purposes = function, purposes

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        given = list(arguments)
        for place, (name, purpose) in enumerate(self._purposes.items()):
            if not isinstance(purpose, str):
                purpose = purpose(*arguments[1:], **keywords)
            if not purpose:
                continue
            within = keywords.get(f"{name}_dir_fd", keywords.get("dir_fd"))
            if place < len(given):
                given[place] = _located(given[place], purpose, within)
            elif name in keywords:
                keywords[name] = _located(keywords[name], purpose, within)
        return self._function(*given, **keywords)


def _by_mode(mode: str = "r", *_: object, **__: object) -> str:
    return "to_write" if set(mode) & set("wax+") else "to_read"


def _by_flags(flags: int = 0, *_: object, **__: object) -> str:
    return "to_write" if flags & _WRITES else "to_inspect"


def _by_following(*_: object, follow_symlinks: bool = True, **__: object) -> str:
    return "to_read" if follow_symlinks else "to_inspect"


def install() -> None:
    """Replaces the file functions, before any library can keep one. They wait for `begin`."""
    # These write past the overlay. Without them, `dbm` and `shelve` use a format that does not.
    sys.modules.update(dict.fromkeys(("_dbm", "_gdbm")))  # type: ignore[arg-type]
    builtins.open = io.open = _Redirected(io.open, file=_by_mode)
    purposes: dict[str, dict[str, str | Callable[..., str]]] = {
        "open": {"path": _by_flags},
        "stat": {"path": _by_following},
        "symlink": {"src": "", "dst": "to_make"},
        "link": {"src": "to_write", "dst": "to_make"},
        "rmdir": {"path": "to_move"},
        **{name: {"src": "to_move", "dst": "to_replace"} for name in ("rename", "replace")},
        **{name: {"path": "to_inspect"} for name in ("lstat", "readlink")},
        **{name: {"path": "to_read"} for name in ("access", "chdir")},
        **{name: {"path": "to_list"} for name in ("listdir", "scandir")},
        **{name: {"path": "to_make"} for name in ("mkdir", "mkfifo")},
        **{name: {"path": "to_replace"} for name in ("remove", "unlink")},
        **{name: {"path": "to_write"} for name in ("truncate", "chmod", "chown", "utime")},
    }
    for name, paths in purposes.items():
        original = getattr(os, name)
        setattr(os, name, redirected := _Redirected(original, **paths))
        for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            able.update([redirected] * (original in able))
