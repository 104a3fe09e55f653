"""The data files: CSV with one header row, in which an empty cell is no value."""

import csv
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

Row = dict[str, Any]

CONDITIONS = "conditions.csv"  # what is true of a whole data file, such as versions


def write(path: Path, rows: Sequence[Row]) -> None:
    columns = dict.fromkeys(column for row in rows for column in row)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({column: _cell(value) for column, value in row.items()} for row in rows)


def read(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return [{name: _value(cell) for name, cell in row.items()} for row in csv.DictReader(file)]


def replace_rows(path: Path, column: str, rows: Sequence[Row]) -> None:
    """Puts the rows in place of those that have one of their values in the column."""
    groups: dict[object, list[Row]] = {}
    for row in read(path) if path.exists() else []:
        groups.setdefault(row[column], []).append(row)
    groups |= {row[column]: [r for r in rows if r[column] == row[column]] for row in rows}
    write(path, [row for group in groups.values() for row in group])


def note_conditions(data_file: Path, conditions: Mapping[str, object]) -> None:
    """Records, beside a data file, the conditions under which it was measured."""
    rows = [{"file": data_file.name, "condition": k, "value": v} for k, v in conditions.items()]
    replace_rows(data_file.with_name(CONDITIONS), "file", rows)


def _cell(value: object) -> object:
    if not isinstance(value, float):
        return value
    rounded = float(f"{value:.5g}")
    return int(rounded) if rounded.is_integer() else rounded


def _value(cell: str) -> object:
    for number in (int, float):
        with suppress(ValueError):
            return number(cell)
    return cell or None
