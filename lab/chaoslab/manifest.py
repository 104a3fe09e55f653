"""Writes into a folder that may hold other people's files, and never harms one of those."""

import hashlib
import tempfile
from collections.abc import Collection
from pathlib import Path

from chaoslab.errors import UsageError

NAME = "written-by-chaoslab.txt"
_HEADER = "# chaoslab replaces a file here only if it is listed below with its present SHA-256."


class Manifest:
    """A file that has been edited since the lab wrote it counts as someone else's."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = folder / NAME
        self._entries: set[str] = set()
        if self._file.exists():
            header, *entries = self._file.read_text("utf-8", errors="replace").splitlines() or [""]
            if header != _HEADER:
                raise self._refusal(NAME)
            self._entries = set(entries)

    def require_writable(self, name: str) -> None:
        path = self._folder / name
        if (path.is_symlink() or path.exists()) and not self._owns(name):
            raise self._refusal(name)
        if path.parent.exists() and not path.parent.is_dir():
            raise self._refusal(str(Path(name).parent))

    def write(self, name: str, content: bytes) -> None:
        """Whole or not at all, whenever it is interrupted."""
        self.require_writable(name)
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if (entry := _entry(name, content)) not in self._entries:
            with self._file.open("a", encoding="utf-8") as manifest:
                manifest.write(f"{entry}\n" if manifest.tell() else f"{_HEADER}\n{entry}\n")
            self._entries.add(entry)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as scratch:
            draft = Path(scratch) / "draft"
            draft.write_bytes(content)
            draft.replace(path)

    def remove(self, name: str) -> None:
        """Only if it is the lab's own."""
        if self._owns(name):
            (self._folder / name).unlink()

    def remove_own_files(self, spare: Collection[str] = ()) -> None:
        for name in {_name(entry) for entry in self._entries}.difference(spare):
            self.remove(name)
        self._entries = {entry for entry in self._entries if _name(entry) in spare}
        if self._entries:
            self._file.write_text("\n".join([_HEADER, *sorted(self._entries), ""]), "utf-8")
        else:
            self._file.unlink(missing_ok=True)

    def _owns(self, name: str) -> bool:
        path = self._folder / name
        return (
            path.is_file()
            and not path.is_symlink()
            and path.resolve().is_relative_to(self._folder.resolve())
            and _entry(name, path.read_bytes()) in self._entries
        )

    def _refusal(self, name: str) -> UsageError:
        return UsageError(
            f"{self._folder / name} is in the way: chaoslab did not write it, or it has been "
            "changed since. Move it, or use another folder."
        )


def _name(entry: str) -> str:
    return entry.partition("  ")[2]


def _entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"
