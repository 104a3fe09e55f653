"""A benchmark's figure, on the terminal and in docs/results/data/speed.csv."""

import os
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tools.results import tables
from tools.results.pages import RESULTS, updating


class Figure(NamedTuple):
    what: str  # names its row, on the page and in the data file
    method: str
    measured: str
    baseline: str
    result: str
    target: str
    holds: bool

    def __str__(self) -> str:
        return (
            f"{self.what}\n"
            f"  measured  {self.measured}\n"
            f"  baseline  {self.baseline}\n"
            f"  result    {self.result} (target: {self.target}): "
            f"{'holds' if self.holds else 'MISSED'}"
        )


def machine() -> str:
    processor = platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}"


def record(engine: str, figures: Sequence[Figure], results: Path = RESULTS) -> None:
    """Puts the figures in place of those of the same names, and leaves the others."""
    rows = [
        {
            "what": each.what,
            "engine": engine,
            "result": each.result,
            "target": each.target,
            "target_is": "met" if each.holds else "missed",
            "measured": each.measured,
            "baseline": each.baseline,
            "method": each.method,
            "machine": machine(),
        }
        for each in figures
    ]
    with updating(results) as draft:
        tables.replace_rows(draft / "data/speed.csv", "what", rows)
