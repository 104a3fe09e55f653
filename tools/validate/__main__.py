"""Runs each check in turn, and then writes its data and docs/results/fidelity.md.

It needs Linux, `nft`, nginx, Chromium, Firefox, Node, a JDK, Maven and an otherwise idle machine.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from tools.results import tables
from tools.results.pages import RESULTS, updating

OUT = Path("runs/validate")
CHECKS = ("loss", "clients", "nginx", "engines")


def publish(out: Path, results: Path = RESULTS) -> None:
    """Takes what the checks wrote into the results."""
    with updating(results) as draft:
        for file in out.glob("*.csv"):
            if file.name == tables.CONDITIONS:  # which other tools share
                tables.replace_rows(draft / "data" / file.name, "file", tables.read(file))
            else:
                shutil.copyfile(file, draft / "data" / file.name)
        shutil.copyfile(out / "loss.png", draft / "loss.png")


def main() -> None:
    """With `--resume`, checks that passed last time are not run again."""
    failed = []
    # One at a time, since each of them reads the wall clock.
    for name in CHECKS:
        passed = OUT / f"{name}.passed"
        if "--resume" in sys.argv and passed.exists():
            continue
        passed.unlink(missing_ok=True)
        command = [sys.executable, "-m", f"tools.validate.{name}", "--out", str(OUT)]
        if subprocess.run(command).returncode:
            failed.append(name)
        else:
            passed.touch()
    if failed:
        sys.exit(f"The page is left as it was. Not passed: {', '.join(failed)}. See {OUT}.")
    publish(OUT)


if __name__ == "__main__":
    main()
