"""The folder that the proxy leaves: its history, and the result and page that are made from it."""

import json
from collections.abc import Iterator
from pathlib import Path

from chaoslab.config.errors import printable
from chaoslab.errors import LabError, UsageError
from chaoslab.store.out_folder import OutFolder, claim
from chaoslab.store.run_folder import FOUND, PROXY_HISTORY, REPORT
from chaoslab_reports.history.events import HistoryError
from chaoslab_reports.proxy import history as h
from chaoslab_reports.proxy import sentences
from chaoslab_reports.proxy.findings import Findings

RESULT = "proxy.json"
FILES = (PROXY_HISTORY, RESULT, REPORT)


def publish(out: OutFolder, history: h.History) -> int:
    """Puts whole results in place of those that the folder held, and gives the exit status."""
    found = Findings(history)
    try:
        staging = out.stage(FILES, spare=[FOUND])
        try:
            staging.write(PROXY_HISTORY, h.encode(history))
        except BaseException:
            staging.discard()
            raise
    except (LabError, UsageError) as error:
        # What a person did by hand cannot be replayed, so this line is all that is left of it.
        raise LabError(f"{error} Nothing is kept. {sentences.headline(found)}.") from error
    try:
        for name, content in _report(found):
            staging.write(name, content)
        staging.commit()
    except (LabError, UsageError) as error:
        raise LabError(f"{error} `chaoslab report {staging.path}` can finish it.") from error
    return _summarise(found, out.path)


def keep_unfinished(out: OutFolder, history: h.History) -> Path:
    """Stores a history that replaces nothing, and says where."""
    staging = out.stage(FILES, spare=[FOUND])
    staging.write(PROXY_HISTORY, h.encode(history))
    return staging.path


def report_on_proxy(path: Path) -> int:
    """Makes the result and the page again, and gives the exit status."""
    with claim(path) as out:
        try:
            found = Findings(h.decode((path / PROXY_HISTORY).read_bytes()))
        except HistoryError as error:
            raise UsageError(f"Cannot use {path / PROXY_HISTORY}: {error}") from error
        out.update(_report(found))
    return _summarise(found, path)


def _report(found: Findings) -> Iterator[tuple[str, bytes]]:
    # Matplotlib is slow to load, and nothing needs it until now.
    from chaoslab_reports.proxy.page import report_html

    yield RESULT, json.dumps(found.as_data(), indent=2).encode() + b"\n"
    yield REPORT, report_html(found)


def _summarise(found: Findings, path: Path) -> int:
    overall = sentences.overall(found)
    print(f"\n{printable(overall.line)}")
    for label, text in (*sentences.caveats(found), *sentences.summary(found)):
        print(f"  {label:<11} {printable(text)}")
    print(*overall.notes, sep="\n")
    print(f"Report: {printable(str(path / REPORT))}")
    return overall.exit_status
