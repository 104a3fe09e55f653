"""The working folder of a run's guests."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def working_folder() -> Iterator[Path]:
    """A new, empty folder, by the name that a guest's `os.getcwd()` gives."""
    with tempfile.TemporaryDirectory(prefix="chaoslab-guest-", ignore_cleanup_errors=True) as name:
        yield Path(name).resolve()
