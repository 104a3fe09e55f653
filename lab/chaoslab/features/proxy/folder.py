"""The folder that the proxy leaves: its history, and the result and page that are made from it."""

import json
from collections.abc import Iterator
from pathlib import Path

from chaoslab.config.errors import printable
from chaoslab.errors import LabError, UsageError
from chaoslab.store.out_folder import OutFolder, claim
from chaoslab.store.run_folder import FOUND, PROXY_HISTORY, REPORT
from chaoslab_reports.analysis.overall_verdict import overall
from chaoslab_reports.analysis.proxy import ProxyFindings
from chaoslab_reports.history.events import Event, HistoryError
from chaoslab_reports.history.stored import decode_proxy_history, encode_proxy_history
from chaoslab_reports.render.html import to_html
from chaoslab_reports.render.proxy_json import proxy_result
from chaoslab_reports.render.reports.proxy import headline, proxy_report
from chaoslab_reports.render.terminal import print_document

RESULT = "proxy.json"
FILES = (PROXY_HISTORY, RESULT, REPORT)


def publish(out: OutFolder, history: list[Event]) -> int:
    """Puts whole results in place of those that the folder held, and gives the exit status."""
    found = ProxyFindings(history)
    try:
        staging = out.stage(FILES, spare=[FOUND])
        try:
            staging.write(PROXY_HISTORY, encode_proxy_history(history))
        except BaseException:
            staging.discard()
            raise
    except (LabError, UsageError) as error:
        # What a person did by hand cannot be replayed, so this line is all that is left of it.
        raise LabError(f"{error} Nothing is kept. {headline(found)[0]}.") from error
    try:
        for name, content in _report(found):
            staging.write(name, content)
        staging.commit()
    except (LabError, UsageError) as error:
        raise LabError(f"{error} `chaoslab report {staging.path}` can finish it.") from error
    return _summarise(found, out.path)


def keep_unfinished(out: OutFolder, history: list[Event]) -> Path:
    """Stores a history that replaces nothing, and says where."""
    staging = out.stage(FILES, spare=[FOUND])
    staging.write(PROXY_HISTORY, encode_proxy_history(history))
    return staging.path


def report_on_proxy(path: Path) -> int:
    """Makes the result and the page again, and gives the exit status."""
    with claim(path) as out:
        try:
            found = ProxyFindings(decode_proxy_history((path / PROXY_HISTORY).read_bytes()))
        except HistoryError as error:
            raise UsageError(f"Cannot use {path / PROXY_HISTORY}: {error}") from error
        out.update(_report(found))
    return _summarise(found, path)


def _report(found: ProxyFindings) -> Iterator[tuple[str, bytes]]:
    yield RESULT, json.dumps(proxy_result(found), indent=2).encode() + b"\n"
    yield REPORT, to_html(proxy_report(found))


def _summarise(found: ProxyFindings, path: Path) -> int:
    print()
    print_document(proxy_report(found))
    print(f"\nReport: {printable(str(path / REPORT))}")
    return overall([found.run]).exit_status
