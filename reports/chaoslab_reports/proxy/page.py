"""Fills the proxy's page, which shares its style with the page of a run."""

from chaoslab_reports import wording
from chaoslab_reports.proxy import sentences
from chaoslab_reports.proxy.chart import requests_chart
from chaoslab_reports.proxy.findings import Findings
from chaoslab_reports.render.html import environment

_MOST_ROWS = 200


def report_html(found: Findings) -> bytes:
    history = found.history
    jobs = [
        (job, result, index not in found.orphans, index in found.stopped)
        for index, (job, result) in enumerate(zip(history.jobs, found.results, strict=True))
    ]
    # Trouble first, so that it is never among the rows that are left out.
    repeated = [operation for operation in found.operations if len(operation.submits) > 1]
    page = environment("chaoslab_reports.proxy").get_template("proxy.html")
    return page.render(
        found=found,
        overall=sentences.overall(found),
        history=history,
        jobs=sorted(jobs, key=lambda row: (row[1].outcome == "fetched", row[0].state != "failed")),
        repeated=sorted(repeated, key=lambda operation: len(operation.jobs) < 2),
        chart=requests_chart(found) if history.requests else None,
        most=_MOST_ROWS,
        sentences=sentences,
        wording=wording,
    ).encode()
