"""The working folder of a run's guests."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chaoslab.errors import UsageError

# It waits for its input to end. A second try is for a guest that was still writing at the first.
_REMOVE_WHEN_RELEASED = 'read _; rm -rf -- "$0"; sleep 0.2; rm -rf -- "$0"'


@contextmanager
def working_folder() -> Iterator[Path]:
    """A new, empty folder, by the name that a guest's `os.getcwd()` gives.

    It goes even if this process is killed, as a pool's workers are when their work is not needed.
    """
    if sys.platform == "win32":
        raise UsageError("Your own code cannot run on the virtual clock on Windows. Use WSL.")
    folder = Path(tempfile.mkdtemp(prefix="chaoslab-guest-")).resolve()
    with subprocess.Popen(
        ["/bin/sh", "-c", _REMOVE_WHEN_RELEASED, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath + os.pathsep + os.environ.get("PATH", "")},
        start_new_session=True,
    ) as janitor:
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            janitor.kill()
