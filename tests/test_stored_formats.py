"""What users stored must open whole in every later release. Add to stored/, and never edit it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from chaoslab_server import Store
from lab_runs import chaoslab

STORED = Path(__file__).parent / "stored"


def test_runs_of_format_1(tmp_path):
    folder = shutil.copytree(STORED / "runs-format-1", tmp_path / "runs")
    assert chaoslab("report", folder).returncode == 1
    assert (folder / "operations.csv").read_text().splitlines()[1:] == [
        "drop,default,1,0,web,d0-1,0.000,1,5.250,37.505,shown",
        "drop,default,1,1,mobile,d1-1,0.000,1,5.250,37.619,shown",
        "drop,naive,1,0,web,d0-1,0.000,2,6.550,,missed",
        "drop,naive,1,1,mobile,d1-1,0.000,2,6.550,,missed",
    ]


def test_a_proxys_history_of_format_1(tmp_path):
    folder = shutil.copytree(STORED / "proxy-format-1", tmp_path / "proxy")
    assert chaoslab("report", folder).returncode == 3
    metrics = json.loads((folder / "proxy.json").read_text())["metrics"]
    assert (metrics["jobs"], metrics["suspected_duplicate_jobs"]) == (3, 2)


def test_a_database_of_format_1(tmp_path):
    with closing(sqlite3.connect(tmp_path / "jobs.db")) as database:
        database.executescript((STORED / "database-format-1.sql").read_text())
        credential, job = database.execute(
            "SELECT credential_hash, job_id FROM keys WHERE value = 'done'"
        ).fetchone()
    with closing(Store(tmp_path / "jobs.db")) as store:
        assert [each.reference for each in store.unfinished_jobs()] == ["running"]
        assert store.key(credential, "done", now=0).job_id == job
        assert [event.progress for event in store.events(job, after=0, limit=9)] == [0, 0, 0.5, 1]
