"""Follows a page of docs/extending/ to the letter, in a copy of the source."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
_FOLDERS = ("lab", "clients", "reports", "server")
_BLOCK = r"[^`]*```\w+\n(.*?)```"
_SAVE = re.compile(r"Save this as\s+`([^`]+)`" + _BLOCK, re.DOTALL)
_ADD = re.compile(r"Add this line to\s+`(\w+)`\s+in\s+`([^`]+)`" + _BLOCK, re.DOTALL)
_COMMAND = re.compile(r"^chaoslab (.*)$", re.MULTILINE)


class Recipe:
    """A checkout in `folder` with the page's files saved and its line added."""

    def __init__(self, name, folder):
        self.folder = folder
        page = (ROOT / "docs" / "extending" / f"{name}.md").read_text("utf-8")
        self.commands = _COMMAND.findall(page)
        for each in _FOLDERS:
            shutil.copytree(ROOT / each, folder / each)
        saved = _SAVE.findall(page)
        assert sum(path.endswith(".py") for path, _ in saved) == 1
        for path, text in saved:
            assert not (folder / path).exists()
            (folder / path).write_text(text)
        ((table, path, line),) = _ADD.findall(page)
        assert line.count("\n") == 1
        pattern = rf"(?ms)(^{table}\b[^\n]*\($.*?)(^\))"
        text, found = re.subn(pattern, lambda m: m[1] + line + m[2], (folder / path).read_text())
        assert found == 1
        (folder / path).write_text(text)

    def python(self, *arguments):
        path = os.pathsep.join([*(str(self.folder / each) for each in _FOLDERS), str(ROOT)])
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": path},
            timeout=170,
        )

    def chaoslab(self, *arguments):
        return self.python("-m", "chaoslab", *arguments)
