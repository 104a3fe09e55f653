"""The folder that a command's results go to, where earlier ones stand until new ones are whole.

The folder may hold other people's files, or be a mount point, so it cannot be swapped in one
rename. New files gather in a staging folder inside it. Once they are whole, a journal is written
there: the manifest that the folder is to have. From then on the change needs no more room, and if
a kill cuts it short, the next command to open the folder finishes it.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from chaoslab.errors import UsageError, writing
from chaoslab.runtime.interrupts import uninterrupted
from chaoslab.store.manifest import CACHE, NAME, Manifest, in_the_way

UNFINISHED = "unfinished-results"  # staging that outlives an interrupted command
_UPDATE = ".chaoslab-update"  # staging for files that can be made again
_JOURNAL = ".chaoslab-journal"
_LOCK = ".chaoslab-lock"


class Staging:
    """New files on their way into a folder. `path` is where they are now."""

    def __init__(self, home: Path, path: Path, replaces: Collection[str]) -> None:
        self._home = home
        self._replaces = replaces
        self._manifest = Manifest(path)
        self._others = self._manifest.names if path == home else set()

    @property
    def path(self) -> Path:
        return self._manifest.folder

    def write(self, name: str, content: bytes) -> None:
        self._manifest.write(name, content)

    def commit(self) -> None:
        """Puts the files in place of the earlier ones: all of them, or none."""
        if self.path == self._home:
            # In the order that a later update gives, so that the same results list alike.
            self._manifest.rewrite(self._manifest.entries_of(self._manifest.names))
            return
        old, new = Manifest(self._home), self._manifest
        with writing(self._home):
            for name in new.names:
                old.require_writable(name)
                (self._home / name).parent.mkdir(parents=True, exist_ok=True)
                # Some file systems admit only now that they are full.
                with (self.path / name).open("r+b") as file:
                    os.fsync(file.fileno())
        staying = old.names.difference(self._replaces, new.names)
        with uninterrupted():
            journal = Manifest(self.path, _JOURNAL)
            journal.rewrite(old.entries_of(staying) | new.entries_of(new.names))
            _apply_journal(self._home, self.path)
            self._manifest = Manifest(self._home)
        if self._replaces:
            with suppress(OSError):
                (self._home / CACHE).unlink()  # it was of the earlier runs

    def discard(self) -> None:
        """Removes the files that were staged."""
        with suppress(OSError):
            self._manifest.remove_own_files(spare=self._others)
            if self.path != self._home:
                self.path.rmdir()


class OutFolder:
    """A folder that this command alone writes to, from `claim`."""

    def __init__(self, path: Path, locks: ExitStack) -> None:
        self.path = path
        self._locks = locks

    def require_writable(self, names: Iterable[str]) -> None:
        """Refuses names that could not be written, so that a command can stop before its work."""
        manifest = Manifest(self.path)
        for name in names:
            manifest.require_writable(name)
        with writing(self.path):
            (self.path / _UPDATE).mkdir(exist_ok=True)
        _clear(self.path / _UPDATE)

    def stage(self, names: Iterable[str], spare: Collection[str] = ()) -> Staging:
        """Starts on results with those names, to replace all the lab's files here but `spare`.

        Until `commit` they are in `unfinished-results`, in place of any from before. Where there
        is nothing to replace, they go straight into the folder.
        """
        self.require_writable(names)
        _clear(self.path / UNFINISHED)
        manifest = Manifest(self.path)
        replaces = manifest.names.difference(spare)
        if not any(map(manifest.owns, replaces)):
            manifest.remove_own_files(spare)
            return Staging(self.path, self.path, ())
        staging = self._staging(UNFINISHED, replaces)
        self._locks.enter_context(_locked(staging.path))  # `chaoslab report` can be run on it
        return staging

    def update(self, files: Iterable[tuple[str, bytes]], remove: Collection[str] = ()) -> None:
        """Writes some files and removes others: all of that, or none. The rest stay."""
        self.require_writable(())
        staging = self._staging(_UPDATE, remove)
        try:
            for name, content in files:
                staging.write(name, content)
            staging.commit()
        finally:
            _clear(self.path / _UPDATE)

    def _staging(self, name: str, replaces: Collection[str]) -> Staging:
        with writing(self.path):
            (self.path / name).mkdir(exist_ok=True)
        return Staging(self.path, self.path / name, replaces)


@contextmanager
def claim(path: Path | None) -> Iterator[OutFolder]:
    """Makes the folder that `--out` names, or a new one in `runs/`, and locks it for writing."""
    path = _make_folder(path)
    with ExitStack() as locks:
        locks.enter_context(_locked(path))
        for staging in _half_applied(path):
            _apply_journal(path, staging)
        yield OutFolder(path, locks)


def recover(path: Path) -> None:
    """Finishes a change to the folder that a kill cut short. Call it before reading one."""
    if _half_applied(path):
        with claim(path):
            pass


def _make_folder(path: Path | None) -> Path:
    if path and path.exists() and not path.is_dir():
        raise UsageError(f"--out needs a folder, and {path} is a file.")
    parent = path or Path("runs")
    with writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        stamp, numbers = datetime.now().strftime("%Y-%m-%d_%H-%M-%S"), count(1)
        while path is None:
            new = parent / (stamp if (number := next(numbers)) == 1 else f"{stamp}_{number}")
            with suppress(FileExistsError):
                new.mkdir()
                path = new
    return path


def _half_applied(home: Path) -> list[Path]:
    stagings = (home / UNFINISHED, home / _UPDATE)
    return [path for path in stagings if (path / _JOURNAL).is_file() and not path.is_symlink()]


def _apply_journal(home: Path, staging: Path) -> None:
    """Moves staged files into place. It can begin again at any point: the manifest goes last."""
    old, journal = Manifest(home), Manifest(staging, _JOURNAL)
    with writing(home):
        for name in filter(journal.owns, sorted(journal.names)):
            old.require_writable(name)
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(home / name)
        for name in old.names - journal.names:
            old.remove(name)
        (staging / _JOURNAL).replace(home / NAME)
        if not journal.names:
            (home / NAME).unlink()
    _clear(staging)


def _clear(staging: Path) -> None:
    """Removes a staging folder, but for files that are not the lab's or are still to be moved."""
    if staging.is_symlink() or staging.is_file():
        raise in_the_way(staging)
    if staging.exists() and not (staging / _JOURNAL).exists():
        with writing(staging):
            Manifest(staging).remove_own_files()
        with suppress(OSError):
            staging.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Locks a folder. The system lets go however the process ends, so no lock is ever stale."""
    with ExitStack() as held:
        with writing(folder):
            try:
                _lock(folder, held)
            except (BlockingIOError, FileExistsError):
                raise UsageError(
                    f"Another chaoslab command is writing to {folder}. "
                    "Wait for it to end, or use another folder."
                ) from None
        yield


def _lock(folder: Path, held: ExitStack) -> None:
    try:
        import fcntl
    except ImportError:
        # Windows cannot lock a folder, but it deletes such a file when its process ends.
        flags = os.O_CREAT | os.O_EXCL | os.O_WRONLY | getattr(os, "O_TEMPORARY", 0)
        marker = os.open(folder / _LOCK, flags)
        held.callback((folder / _LOCK).unlink, missing_ok=True)
        held.callback(os.close, marker)
        return
    # On the folder itself, so that it takes no room and leaves no file.
    descriptor = os.open(folder, os.O_RDONLY)
    held.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        pass  # some network file systems have no locks
