"""Reads a stored JSON file that states its format."""

from pathlib import Path
from typing import TypeVar

import msgspec

from chaoslab.errors import UsageError

Record = TypeVar("Record")


class _Header(msgspec.Struct):
    format: int = 0  # whether it may be absent is for the record to say


def read_versioned(file: Path, record: type[Record], newest: int) -> Record:
    """The file's record. Raises UsageError if it is damaged, or in a format after `newest`."""
    stored = file.read_bytes()
    try:
        # The format is read first, since a later one may not fit the record at all.
        if (found := msgspec.json.decode(stored, type=_Header).format) > newest:
            raise UsageError(
                f"{file} has format {found}, and this chaoslab reads up to {newest}. "
                "Upgrade chaoslab."
            )
        return msgspec.json.decode(stored, type=record)
    except msgspec.DecodeError as error:
        raise UsageError(f"{file} is damaged: {error}") from error
