"""Follows the steps at the top of a file in examples/extending/, in a copy of the source."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
_FOLDERS = ("lab", "clients", "reports", "server")
_STEPS = re.compile(r"# Copy this file to (\S+), and add\n# (\S+) to (\w+) in .* (\S+) tries it.")
_COMMAND = re.compile(r"^# +chaoslab (.*)$", re.MULTILINE)


class Recipe:
    """A checkout in `folder` with the example copied and its line added."""

    def __init__(self, name, folder):
        self.folder = folder
        example = ROOT / "examples" / "extending" / f"{name}.py"
        package, line, table, scenario = _STEPS.match(example.read_text("utf-8")).groups()
        self.commands = _COMMAND.findall(example.with_name(scenario).read_text("utf-8"))
        for each in _FOLDERS:
            shutil.copytree(ROOT / each, folder / each)
        assert not (folder / package / example.name).exists()
        shutil.copy(example, folder / package)
        shutil.copy(example.with_name(scenario), folder)
        registry = folder / package / "__init__.py"
        pattern = rf"(?ms)(^{table}\b[^\n]*\($.*?)(^\))"
        text, found = re.subn(pattern, rf"\1    {line},\n\2", registry.read_text())
        assert found == 1
        registry.write_text(text)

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
