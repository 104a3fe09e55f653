"""A command's whole output: its document, its exit status, and the files that are made of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from chaoslab_reports.analysis.baseline import BaselineComparison
from chaoslab_reports.analysis.overall_verdict import overall
from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.analysis.safeguards import SafeguardMatrix
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.events import Event
from chaoslab_reports.render.data_files import junit_xml, operations_csv, results_json
from chaoslab_reports.render.document import Document
from chaoslab_reports.render.markdown import to_markdown
from chaoslab_reports.render.reports.run import RunReport
from chaoslab_reports.render.reports.safeguards import safeguards_document


@dataclass(frozen=True)
class Report:
    """What a set of runs comes to."""

    document: Document
    exit_status: int
    data_files: Callable[[], dict[str, bytes]]

    def files(self, *, draw: bool = True) -> Iterator[tuple[str, bytes]]:
        """Each file's relative POSIX path and content. Without `draw` there is no page or chart.

        The data files come first, so that they are safe if drawing is interrupted.
        """
        yield from self.data_files().items()
        yield "summary.md", to_markdown(self.document)
        if draw:
            from chaoslab_reports.render.html import to_html  # Jinja is slow to import

            for figure in self.document.figures():
                if chart := figure.chart:
                    yield f"charts/{figure.name}.png", chart.png
                    yield f"charts/{figure.name}.svg", chart.svg
            yield "report.html", to_html(self.document)


def report_of(
    runs: Sequence[Run],
    history_of: Callable[[Run], Iterable[Event]],
    *,
    unfinished: int = 0,
    comparison: BaselineComparison | None = None,
) -> Report:
    """The report of `run`, or of `safeguards` if the runs are its own.

    `unfinished` counts the planned runs that are not among `runs`.
    """
    found = overall(runs, comparison, unfinished)

    def data() -> dict[str, bytes]:
        return {"operations.csv": operations_csv(runs), "results.json": results_json(runs, found)}

    if runs and all(run.start.trial for run in runs):
        trials = SafeguardMatrix(runs, unfinished)
        document = safeguards_document(trials)
        fragment = {"safeguards.md": to_markdown(document, titled=False)}
        return Report(document, trials.exit_status, lambda: data() | fragment)
    matrix = ResultMatrix(runs)
    document = RunReport(matrix, found, history_of).document()
    return Report(
        document, found.exit_status, lambda: data() | {"junit.xml": junit_xml(matrix, found)}
    )
