"""The stored forms of a history. A run's is gzipped, and a proxy's one JSON document.

Both have one event a line.
"""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, overload

import msgspec

from chaoslab_reports.history.events import FORMAT, AnyEvent, Event, HistoryError
from chaoslab_reports.history.migration import from_proxy_format_1

_BATCH_EVENTS = 1_000
_BATCH_BYTES = 1 << 18


class _FormatField(msgspec.Struct):
    format: int


class _ProxyHistory(msgspec.Struct):
    events: list[AnyEvent]


class Writer:
    """Stores events as they come, holding only a batch. No reader accepts it until `finish`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._batch: list[Event] = []
        self._encoder = msgspec.json.Encoder()
        # A gzip header with no timestamp or name, so that one seed gives the same bytes.
        self._gzip = zlib.compressobj(6, wbits=16 + zlib.MAX_WBITS)

    def add(self, event: Event) -> None:
        self._batch.append(event)
        if len(self._batch) >= _BATCH_EVENTS:
            self._write_batch()

    def finish(self) -> None:
        self._write_batch()
        self._file.write(self._gzip.flush())

    def _write_batch(self) -> None:
        self._file.write(self._gzip.compress(self._encoder.encode_lines(self._batch)))
        self._batch.clear()


def read(file: IO[bytes]) -> Iterator[Event]:
    """The events of a file, a batch at a time, so damage may show only after the last event."""
    decoder = msgspec.json.Decoder(AnyEvent)
    try:
        with gzip.open(file) as unpacked:
            lines = unpacked.readline()
            _format_of(lines)
            while lines:
                yield from decoder.decode_lines(lines)
                lines = unpacked.read(_BATCH_BYTES) + unpacked.readline()
    except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise HistoryError(f"it is damaged ({error})") from error


def encode(events: Iterable[Event]) -> bytes:
    writer = Writer(stored := io.BytesIO())
    for event in events:
        writer.add(event)
    writer.finish()
    return stored.getvalue()


def decode(stored: bytes) -> list[Event]:
    return list(read(io.BytesIO(stored)))


def encode_proxy_history(events: Iterable[Event]) -> bytes:
    lines = b",\n".join(map(msgspec.json.encode, events))
    return b'{"format": %d, "events": [\n%b\n]}\n' % (FORMAT, lines)


def decode_proxy_history(stored: bytes) -> list[Event]:
    try:
        if _format_of(stored) == 1:
            return from_proxy_format_1(stored)
        return msgspec.json.decode(stored, type=_ProxyHistory).events
    except msgspec.DecodeError as error:
        raise HistoryError(f"it is damaged ({error})") from error


def _format_of(stored: bytes) -> int:
    if (found := msgspec.json.decode(stored, type=_FormatField).format) > FORMAT:
        raise HistoryError(
            f"it has format {found}, and this chaoslab reads up to {FORMAT}; upgrade chaoslab"
        )
    return found


class HistoryFile(Sequence[Event]):
    """A history that stays on disk while it is only iterated over. An index or `len` loads it."""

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
