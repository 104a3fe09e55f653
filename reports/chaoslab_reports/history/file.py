"""A stored history that stays on disk for as long as it is only iterated over."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import overload

from chaoslab_reports.history.events import Event, read


class HistoryFile(Sequence[Event]):
    """An index or `len` loads all of it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __iter__(self) -> Iterator[Event]:
        with self._path.open("rb") as file:
            yield from read(file)

    @overload
    def __getitem__(self, index: int) -> Event: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Event]: ...

    def __getitem__(self, index: int | slice) -> Event | Sequence[Event]:
        return self._loaded[index]

    def __len__(self) -> int:
        return len(self._loaded)

    @cached_property
    def _loaded(self) -> list[Event]:
        return list(iter(self))
