"""The manifest: which files in a folder are the lab's own, so that it harms no other."""

import hashlib
import secrets
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from chaoslab.errors import UsageError, writing

NAME = "written-by-chaoslab.txt"
CACHE = ".chaoslab-cache"  # not listed, since it can be made again and any command may do so
_HEADER = "# chaoslab replaces a file here only if it is listed below with its present SHA-256."
_SCRATCH = ".chaoslab-writing"  # always this one, so that what a kill leaves is used up later


class Manifest:
    """The list of the files that the lab wrote in a folder, with their checksums.

    A file that has been edited since the lab wrote it counts as someone else's.
    """

    def __init__(self, folder: Path, name: str = NAME) -> None:
        self.folder = folder
        self._file = folder / name
        text = self._file.read_text("utf-8", errors="replace") if self._file.exists() else ""
        # A full disk or a kill may have cut it short anywhere, even in its first line.
        if not f"{_HEADER}\n".startswith(text[: len(_HEADER) + 1]):
            raise in_the_way(self._file)
        self._entries = {line for line in text.split("\n")[1:] if _name(line)}
        self._ends_a_line = text.endswith("\n")

    @property
    def names(self) -> set[str]:
        """The names of the listed files. Some may have been edited or removed since."""
        return {_name(entry) for entry in self._entries}

    def owns(self, name: str) -> bool:
        """Whether the file is there, just as the lab wrote it."""
        path = self.folder / name
        return (
            path.is_file()
            and not path.is_symlink()
            and self._is_inside(path)
            and _entry(name, path.read_bytes()) in self._entries
        )

    def require_writable(self, name: str) -> None:
        path = self.folder / name
        if (path.is_symlink() or path.exists()) and not self.owns(name):
            raise in_the_way(path)
        if not self._is_inside(path.parent) or (path.parent.exists() and not path.parent.is_dir()):
            raise in_the_way(path.parent)

    def write(self, name: str, content: bytes) -> None:
        """Writes and lists a file: whole or not at all, whenever it is interrupted."""
        self.require_writable(name)
        with writing(self.folder / name):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            if (entry := _entry(name, content)) not in self._entries:
                self._append(entry)
            self._replace(self.folder / name, content)

    def remove(self, name: str) -> None:
        """Removes a file if it is the lab's own, and any folder that this leaves empty."""
        if self.owns(name):
            (self.folder / name).unlink()
        for parent in Path(name).parents[:-1]:
            if self._is_inside(self.folder / parent):
                with suppress(OSError):
                    (self.folder / parent).rmdir()

    def remove_own_files(self, spare: Collection[str] = ()) -> None:
        for name in self.names.difference(spare):
            self.remove(name)
        for unlisted in (_SCRATCH, CACHE):
            (self.folder / unlisted).unlink(missing_ok=True)
        if spared := self.entries_of(spare):
            self.rewrite(spared)
        else:
            self._file.unlink(missing_ok=True)
            self._entries, self._ends_a_line = set(), False

    def entries_of(self, names: Iterable[str]) -> set[str]:
        wanted = set(names)
        return {entry for entry in self._entries if _name(entry) in wanted}

    def rewrite(self, entries: set[str]) -> None:
        """Replaces the list with these entries, in one step."""
        with writing(self._file):
            self._replace(self._file, "\n".join([_HEADER, *sorted(entries), ""]).encode())
        self._entries, self._ends_a_line = entries, True

    def _append(self, entry: str) -> None:
        if not self._ends_a_line:
            self.rewrite(self._entries)
        self._ends_a_line = False
        with self._file.open("ab") as file:
            file.write(f"{entry}\n".encode())
        self._entries.add(entry)
        self._ends_a_line = True

    def _replace(self, path: Path, content: bytes) -> None:
        replace_file(path, content, self.folder / _SCRATCH)

    def _is_inside(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.folder.resolve())


def replace_file(path: Path, content: bytes, scratch: Path | None = None) -> None:
    """Writes a file whole or not at all, by way of a scratch file. It follows no link."""
    scratch = scratch or path.with_name(f".chaoslab-{secrets.token_hex(8)}")
    scratch.unlink(missing_ok=True)
    try:
        scratch.write_bytes(content)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def in_the_way(path: Path) -> UsageError:
    """The refusal to replace a file that is not the lab's own."""
    return UsageError(
        f"{path} is in the way: chaoslab did not write it, or it has been changed since. "
        "Move it, or use another folder."
    )


def _name(entry: str) -> str:
    return entry.partition("  ")[2]


def _entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"
