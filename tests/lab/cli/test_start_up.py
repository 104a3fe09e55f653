"""A command imports only what it uses, since imports are most of the cost of a small run."""

import sys

import pytest

from lab_runs import chaoslab_process

ONLY_FOR_DRAWING = {"matplotlib", "numpy", "PIL"}
ONLY_FOR_LIVE = {
    "locust",
    "gevent",
    "toxiproxy",
    "pooch",
    "bullmq",
    "temporalio",
    "boto3",
    "aiohttp",
}


def imports_of(*arguments, cwd):
    """Every import of a package, by the command and by each process that it starts."""
    done = chaoslab_process(*arguments, cwd=cwd, PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0, done.stderr
    lines = (line for line in done.stderr.splitlines() if line.startswith("import time:"))
    return [line.rpartition("|")[2].strip() for line in lines]


def test_a_run_without_a_report_imports_nothing_heavy_and_nothing_twice(tmp_path):
    imported = imports_of("run", "nat-drop", "--devices", 1, "--no-report", cwd=tmp_path)
    assert not (ONLY_FOR_DRAWING | ONLY_FOR_LIVE) & set(imported)
    # Elsewhere the workers cannot be forked, so each imports the server for itself.
    assert imported.count("quart") == 1 or sys.platform != "linux"


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_imports_no_engine_server_or_report(tmp_path, arguments):
    imported = set(imports_of(*arguments, cwd=tmp_path))
    assert "typer" in imported
    assert not {"trio", "quart", "chaoslab_reports", "chaoslab.engines"} & imported


def test_reading_results_imports_no_engine_or_server(tmp_path):
    imports_of("run", "nat-drop", "--devices", 1, "--no-report", "--out", "out", cwd=tmp_path)
    for command in ("report", "explain"):
        assert not {"trio", "quart", "chaoslab.engines"} & {
            *imports_of(command, "out", cwd=tmp_path)
        }
