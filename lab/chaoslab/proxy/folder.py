"""The folder that the proxy leaves: its history, and the result and page that are made from it."""

import json
from pathlib import Path

from chaoslab.errors import UsageError
from chaoslab.manifest import Manifest
from chaoslab.run_folder import FOUND, PROXY_HISTORY, REPORT
from chaoslab.scenario.mistakes import printable
from chaoslab_reports.history import HistoryError
from chaoslab_reports.proxy import history as h
from chaoslab_reports.proxy import sentences
from chaoslab_reports.proxy.findings import Findings

RESULT = "proxy.json"

_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


def require_writable(path: Path) -> None:
    manifest = Manifest(path)
    for name in (PROXY_HISTORY, RESULT, REPORT):
        manifest.require_writable(name)


def keep(path: Path, history: h.History) -> None:
    """In place of the results that the folder held."""
    manifest = Manifest(path)
    manifest.remove_own_files(spare=[FOUND])
    manifest.write(PROXY_HISTORY, h.encode(history))


def report_on_proxy(path: Path) -> int:
    """The exit status."""
    try:
        found = Findings(h.decode((path / PROXY_HISTORY).read_bytes()))
    except HistoryError as error:
        raise UsageError(f"Cannot use {path / PROXY_HISTORY}: {error}") from error
    # Matplotlib is slow to load, and nothing needs it until now.
    from chaoslab_reports.proxy.page import report_html

    manifest = Manifest(path)
    manifest.write(RESULT, json.dumps(found.as_data(), indent=2).encode() + b"\n")
    manifest.write(REPORT, report_html(found))
    print(f"\n{sentences.headline(found)}. Verdict: {found.verdict}.")
    for label, text in (*sentences.summary(found), *sentences.caveats(found)):
        print(f"  {label:<11} {printable(text)}")
    print("A proxy cannot see the screen, nor work that ran twice under one job ID.")
    print(f"Report: {printable(str(path / REPORT))}")
    return _STATUS[found.verdict]
