"""The tutorial, followed as it stands on the page."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
INSTALL, *STEPS = re.findall(r"(?s)(?:Save this as `(\S+)`:\s+)?```\w+\n(.*?)```", PAGE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the steps were taken. `said.txt` has what they printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    activated = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    said = []
    for name, text in STEPS:
        if name:
            (folder / name).write_text(text)
            continue
        for line in text.splitlines():
            done = subprocess.run(
                ["sh", "-c", line], cwd=folder, env=activated, capture_output=True, text=True
            )
            stated = re.search(r"# exits with (\d)", line)
            assert done.returncode == (int(stated[1]) if stated else 0), done
            said.append(done.stdout)
    (folder / "said.txt").write_text("".join(said), "utf-8")
    return folder


def measured(folder, metric):
    runs = json.loads((folder / "results.json").read_text("utf-8"))["runs"]
    return {run["strategy"]: run["metrics"][metric] for run in runs}


def test_the_make_target_installs_where_the_page_activates():
    """It is only a dry run, since a real one would need the network."""
    make, activate = INSTALL[1].splitlines()
    dry = [*make.split(), "--dry-run", "--always-make"]
    pip = activate.split()[1].replace("activate", "pip")
    assert f"{pip} install" in subprocess.check_output(dry, cwd=ROOT, text=True)


def test_every_file_that_it_names_exists(folder):
    named = set(re.findall(r"`([\w/]+(?:\.html|\.png|\.toml|/))`", PAGE))
    assert len(named) >= 5
    assert [name for name in named if not (folder / name).exists()] == []


def test_the_results_are_what_it_says(folder):
    shown = {"default": 20, "long-poll": 20, "websocket": 20, "as-advised": 0}
    assert measured(folder / "runs/first", "shown") == shown
    assert measured(folder / "runs/payment", "duplicate_jobs") == {"today": 30, "with-key": 0}
    assert "idempotency_key = true" in (folder / "said.txt").read_text("utf-8")


def test_the_reference_names_the_files_columns_and_keys_of_its_results(folder):
    out = folder / "runs/payment"
    results = json.loads((out / "results.json").read_text("utf-8"))
    run = results["runs"][0]
    names = [file.name for file in out.iterdir()]
    names += (out / "operations.csv").read_text("utf-8").splitlines()[0].split(",")
    names += [*results, *run, *run["faults"][0], *run["over_exposed"]["shown"]]
    page = (ROOT / "docs/reference/files.md").read_text("utf-8")
    assert [name for name in names if not re.search(rf"`{name}[`/]", page)] == []
