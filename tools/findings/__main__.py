"""Runs every claim's scenario, then fills the page in. `--reuse` skips the runs."""

import shutil
import subprocess
import sys
from pathlib import Path

import jinja2

from chaoslab.plan.selection import HEADLINE
from chaoslab.scenario.load import built_in_names
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports import wording
from tools.backends.section import FINDINGS, section_of

from .figures import MeasuredRuns, provided

DOCS = Path("docs")
RUNS = Path("runs/findings")
LIVE_ONLY = ("polling-storm-short", "worker-crash")
CLAIMS = [name for name in built_in_names() if name not in (*HEADLINE, *LIVE_ONLY)]
COMMANDS = {"headline": ["run"], "claims": ["run", *CLAIMS], "safeguards": ["safeguards"]}


def main() -> None:
    for folder, words in {} if "--reuse" in sys.argv else COMMANDS.items():
        command = [sys.executable, "-m", "chaoslab", *words, "--out", str(RUNS / folder)]
        if subprocess.run(command).returncode:
            sys.exit(f"The page is left as it was, because of the runs in {RUNS / folder}.")
    runs = [run for name in ("headline", "claims") for run in RunFolder.open(RUNS / name).assess()]
    charts: dict[str, Path] = {}

    def chart(folder: str, name: str) -> str:
        charts[f"{name}.png"] = RUNS / folder / "charts" / f"{name}.png"
        return f"findings/{name}.png"

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).parent, RUNS / "safeguards"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    for name in ("number", "seconds", "percent", "kilobytes", "joules"):
        environment.filters[name] = getattr(wording, name)
    page = environment.get_template("findings.md.jinja").render(
        run=MeasuredRuns(runs),
        chart=chart,
        provided=provided,
        backends=section_of(FINDINGS.read_text("utf-8")),
        safeguards=(RUNS / "safeguards" / "safeguards.md").read_text("utf-8"),
    )
    (DOCS / "findings").mkdir(exist_ok=True)
    for name, source in charts.items():
        shutil.copyfile(source, DOCS / "findings" / name)
    FINDINGS.write_text(page, "utf-8")
    print(f"Wrote {FINDINGS}")


main()
