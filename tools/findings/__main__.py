"""Makes the runs that are missing or stale, and from them the findings' data, charts and page."""

import argparse
import shutil
from pathlib import Path

from chaoslab.scenario.load import built_in_names
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports.analysis.safeguards import SafeguardMatrix
from chaoslab_reports.checker.run import Run
from tools.results import tables
from tools.results.figures import RUNS
from tools.results.pages import RESULTS, updating

from .runs import chaoslab, folder_of
from .table import cost_rows, run_rows, safeguard_rows

HOME = Path("runs/findings")
LIVE_ONLY = ("polling-storm-short", "visibility-timeout", "worker-crash")
# Their harm is rare or their devices are few, so one seed would leave too much to chance.
ON_FIVE_SEEDS = ("packet-loss", "upload-suspend")
VARIANTS = (
    "tools/findings/long-timeout.toml --seeds 5",
    "packet-loss --http 2",
    "calm --http 2",
    "app-suspend --http 2",
    "buffering-proxy --http 2",
    "lost-response --http 2",
    "slow-sync --http 2",
    "handover --http 2 --strategy default --strategy websocket",
    "ping-resend --browser firefox --http 2",
    "battery --mobile okhttp --strategy sse --point job.progress_every=1m "
    "--point server.heartbeat=15s",
)


def commands() -> list[str]:
    """Those behind runs.csv, each without the word `chaoslab`."""
    names = (name for name in built_in_names() if name not in LIVE_ONLY)
    scenarios = (name + " --seeds 5" * (name in ON_FIVE_SEEDS) for name in names)
    return sorted(f"run {arguments}" for arguments in (*scenarios, *VARIANTS))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.findings", description=__doc__)
    parser.add_argument("--reuse", action="store_true", help="keep runs that older code made")
    parser.add_argument("--seed", type=int, help=f"try the verdicts on it, writing to {HOME} only")
    options = parser.parse_args()
    seed, into = "", RESULTS
    if options.seed is not None:
        seed, into = f" --seed {options.seed}", HOME / f"results-seed-{options.seed}"
        shutil.copytree(RESULTS, into, dirs_exist_ok=True)

    def folder(command: str) -> Path:
        return folder_of(command + seed, HOME, any_code=options.reuse)

    def chart(command: str, name: str) -> Path:
        """A chart of the command's report, drawn by today's code."""
        chaoslab("report", path := folder(command))
        return path / f"charts/{name}.png"

    headline = RunFolder.open(folder("run")).assess()

    def runs_of(command: str) -> list[Run]:
        played = [run for run in headline if command == f"run {run.start.scenario}"]
        return played or RunFolder.open(folder(command)).assess()

    rows = [row for command in commands() for row in run_rows(command, runs_of(command))]
    matrix = SafeguardMatrix(RunFolder.open(folder("safeguards")).assess())
    with updating(into) as results:
        tables.write(results / "data" / RUNS, rows)
        tables.write(results / "data/safeguards.csv", list(safeguard_rows(matrix)))
        tables.write(results / "data/transport-costs.csv", list(cost_rows(matrix)))
        shutil.copyfile(chart("run", "outcomes"), results / "headline.png")
        shutil.copyfile(chart("safeguards", "safeguards"), results / "safeguards.png")


if __name__ == "__main__":
    main()
