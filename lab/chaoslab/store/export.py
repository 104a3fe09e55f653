"""Writes a file that the user named, such as a chart or a trace, but never over a result."""

from pathlib import Path

from chaoslab.errors import UsageError, writing
from chaoslab.store.manifest import NAME, Manifest, replace_file
from chaoslab.store.run_folder import INDEX, PROXY_HISTORY, PUBLISHED


class Export:
    """The file that an option names. One that would harm results is refused before any work."""

    def __init__(self, option: str, file: Path) -> None:
        self.file = file
        if file.is_dir():
            raise UsageError(f"{option}: {file} is a folder. Name a file.")
        place = file.parent.resolve() / file.name
        for folder in place.parents:
            # Many file systems ignore case.
            if place.relative_to(folder).as_posix().casefold() in _results_in(folder):
                raise UsageError(
                    f"{option}: {file} is one of the results in {folder}. Choose another name."
                )

    def write(self, content: bytes) -> None:
        """Writes the file whole or not at all. A link is replaced, and what it led to is left."""
        with writing(self.file):
            self.file.parent.mkdir(parents=True, exist_ok=True)
            replace_file(self.file, content)


def _results_in(folder: Path) -> set[str]:
    """The names that the lab uses there, even if their files have been edited or removed."""
    names = Manifest(folder).names if (folder / NAME).is_file() else set()
    if stored := [name for name in (INDEX, PROXY_HISTORY) if (folder / name).is_file()]:
        names |= {*stored, *PUBLISHED}  # the manifest may have been lost in a copy
    return {name.casefold() for name in names}
