"""operations.csv: a row for each operation."""

import csv
import io
from collections.abc import Sequence

from chaoslab_reports.checker.run import Run
from chaoslab_reports.render.escaping import spreadsheet_cell

COLUMNS = (
    "scenario,strategy,seed,device,kind,operation,"
    "submitted_at,jobs_created,server_done_at,shown_at,outcome"
)


def operations_csv(runs: Sequence[Run]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS.split(","))
    for run in runs:
        scenario, strategy = map(spreadsheet_cell, (run.start.scenario, run.start.strategy))
        writer.writerows(
            (
                scenario,
                strategy,
                run.start.seed,
                operation.device,
                operation.kind,
                spreadsheet_cell(operation.id),
                _time(operation.submitted_at),
                operation.jobs_created,
                _time(operation.server_done_at),
                _time(operation.shown_at),
                operation.outcome,
            )
            for operation in run.operations
        )
    return text.getvalue().encode()


def _time(moment: float | None) -> str:
    return "" if moment is None else f"{moment:.3f}"
