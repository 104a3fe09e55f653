"""What users stored must open whole in every later release. Add to stored/, and never edit it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import trio

from chaoslab.features.advise.advice import stored_advice
from chaoslab.features.advise.report import advice_document
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports.analysis.proxy import ProxyFindings
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as h
from chaoslab_reports.history.stored import decode, decode_proxy_history
from chaoslab_reports.render.markdown import to_markdown
from chaoslab_reports.render.proxy_json import proxy_result
from chaoslab_server import Store
from chaoslab_server.saga import Checkpoint, LastAttempt, Place
from chaoslab_server.store.schema import FORMAT_VERSION
from lab_runs import chaoslab
from server.wire import ANN, BO, OPERATOR, SECRET, running, sse_ids

STORED = Path(__file__).parent / "stored"


def test_runs_of_format_1(tmp_path):
    folder = shutil.copytree(STORED / "runs-format-1", tmp_path / "runs")
    assert chaoslab("report", folder).returncode == 1
    assert (folder / "operations.csv").read_text().splitlines()[1:] == [
        "drop,default,1,0,web,d0-1,0.000,1,5.250,37.505,shown,1.1,",
        "drop,default,1,1,mobile,d1-1,0.000,1,5.250,37.619,shown,1.1,",
        "drop,naive,1,0,web,d0-1,0.000,2,6.550,,missed,1.1,",
        "drop,naive,1,1,mobile,d1-1,0.000,2,6.550,,missed,1.1,",
    ]


def test_runs_of_format_1_have_no_value_for_what_they_did_not_record():
    for run in RunFolder.open(STORED / "runs-format-1").assess():
        assert run.metrics["exposed"] is None
        assert {effect.exposed for effect in run.fault_effects} == {None}


def test_histories_of_format_2():
    """One run against a target, with each event that the format added."""
    events = decode((STORED / "history-format-2.jsonl.gz").read_bytes())
    added = {h.Exposed, h.AnswerDiscarded, h.SubmitForwarded, h.SubmitAbandoned, h.RateLimited}
    assert added | {h.ControlEnded, h.JobStuck, h.JobUnconfirmed} <= set(map(type, events))
    run = assess(events)
    metrics = [run.metrics[name] for name in ("exposed", "failed_jobs", "overdue_jobs")]
    assert (run.verdict, metrics) == ("fail", [4, 1, 1])


def test_histories_of_format_2_with_real_stacks():
    """One run on HTTP/2, with the gateway's disruptions and what the lab saw beneath the app."""
    events = decode((STORED / "history-format-2-http2.jsonl.gz").read_bytes())
    assert {h.Disrupted, h.ReaderStopped} <= set(map(type, events))
    attempts = [event for event in events if isinstance(event, h.Attempted)]
    assert (sum(bool(a.dead) for a in attempts), sum(bool(a.stalls) for a in attempts)) == (22, 15)
    run = assess(events)
    assert (run.start.protocols, run.start.stacks["mobile"].name) == (("2",), "react-native")
    assert [effect.exposed for effect in run.fault_effects] == [1, 4, 4, 6]


def test_histories_of_format_2_with_a_users_app():
    """One run of an app that printed a line, and whose job IDs did not come from the seed."""
    events = decode((STORED / "history-format-2-app.jsonl.gz").read_bytes())
    assert {h.Logged, h.Diverged} <= set(map(type, events))
    run = assess(events)
    assert (run.verdict, run.diverged.other_verdict) == ("pass", "pass")


def test_a_verification_of_format_1(tmp_path):
    """Of a server on sockets that keeps its jobs in memory, with `kill` accepted."""
    folder = shutil.copytree(STORED / "verify-format-1", tmp_path / "verified")
    assert chaoslab("report", folder).returncode == 1
    results = json.loads((folder / "results.json").read_text())
    found = [*results["probes"], *results["scenarios"]]
    failed = [each["id"] for each in found if each["verdict"] == "fail"]
    assert (failed, results["accepted_but_passing"]) == (["key-mismatch", "restart"], ["kill"])
    assert (len(results["scenarios"]), len(results["runs"])) == (9, 17)


def test_a_verification_of_format_2(tmp_path):
    """Of an app that loses an end between a snapshot and subscribing, which only the hunt finds."""
    folder = shutil.copytree(STORED / "verify-format-2", tmp_path / "verified")
    assert chaoslab("report", folder).returncode == 1
    scenarios = json.loads((folder / "results.json").read_text())["scenarios"]
    failed = [each["id"] for each in scenarios if each["verdict"] == "fail"]
    assert (failed, len(scenarios)) == (["hunt"], 11)


def test_advice_of_format_1():
    advice = stored_advice(STORED / "advice-format-1")
    assert (advice.recommendation.watchdog, advice.per_day) == (15, 50_000)
    assert "| nat-drop | in 2% (yours) |" in to_markdown(advice_document(advice)).decode()


def test_a_proxys_history_of_format_1(tmp_path):
    folder = shutil.copytree(STORED / "proxy-format-1", tmp_path / "proxy")
    assert chaoslab("report", folder).returncode == 3
    metrics = json.loads((folder / "proxy.json").read_text())["metrics"]
    assert (metrics["jobs"], metrics["suspected_duplicate_jobs"]) == (3, 2)


@pytest.mark.parametrize("sample", ["proxy-format-1-with-effects", "proxy-format-2"])
def test_a_proxys_history_gives_the_result_that_was_stored_with_it(sample):
    """Two sessions with duplicates, faults of every origin, and each outcome of a job."""
    events = decode_proxy_history((STORED / sample / "proxy-history.json").read_bytes())
    added = {h.RequestSent, h.SubmitRead, h.AnswerBegan, h.EndFetched, h.NewsUnread, h.JobUnended}
    assert added | {h.Exposed, h.AnswerDiscarded, h.Doubted} <= set(map(type, events))
    found = proxy_result(ProxyFindings(events))
    stored = json.loads((STORED / sample / "proxy.json").read_text())
    for job in (*found["jobs"], *stored["jobs"]):
        assert job.pop("reason")  # its words may change
    stored["metrics"]["storming"] = 0  # which was not yet counted
    for key in ("format", "verdict", "wall_s", "metrics", "jobs", "faults", "skipped"):
        assert found[key] == stored[key]
    assert len(found["doubts"]) >= len(stored["doubts"])
    use = {
        "requests": stored["metrics"]["requests"],
        "connections": None,
        "on_dead_connections": None,
    }
    assert found["protocols"] == {"1.1": use}


def test_a_proxys_history_on_http_2():
    """Real OkHttp, whose retries all went to the connection that a NAT had dropped."""
    content = (STORED / "proxy-format-2-http2" / "proxy-history.json").read_bytes()
    found = proxy_result(ProxyFindings(decode_proxy_history(content)))
    use = {"requests": 4, "connections": 1, "on_dead_connections": 2}
    assert (found["verdict"], found["protocols"]) == ("fail", {"2": use})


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


def restored(folder, version):
    with closing(sqlite3.connect(folder / "jobs.db")) as database:
        database.executescript((STORED / f"database-format-{version}.sql").read_text())
    return folder / "jobs.db"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_opening_a_database_keeps_every_value_and_gives_todays_tables(tmp_path, version):
    def read(path, queries):
        with closing(sqlite3.connect(path)) as database:
            return [database.execute(query).fetchall() for query in queries]

    path = restored(tmp_path, version)
    [tables] = read(
        path,
        [
            "SELECT t.name, group_concat(c.name) FROM sqlite_master t, pragma_table_info(t.name) c"
            " WHERE t.type = 'table' GROUP BY t.name"
        ],
    )
    values = [f"SELECT {columns} FROM {table}" for table, columns in tables]
    before = read(path, values)
    assert all(before), "a sample has rows in every table"
    Store(path).close()
    assert read(path, values) == before

    Store(tmp_path / "new.db").close()
    layout = ["SELECT name, sql FROM sqlite_master ORDER BY name", "PRAGMA user_version"]
    assert read(path, layout) == read(tmp_path / "new.db", layout)


async def test_a_server_carries_on_from_format_1(tmp_path, autojump_clock):
    body = {"reference": "running", "duration": 600000, "progressEvents": 1}
    with closing(Store(restored(tmp_path, 1))) as store:
        async with running(store, heartbeat=86400) as client:
            job = (await client.post(body, {"Idempotency-Key": "running"})).headers["location"]
            assert job == "/jobs/f7699de948ce2131f6aa1ca8c01b217d"
            stream = await client.get(f"{job}/events", {"Last-Event-ID": "2"})
            assert sse_ids(stream.body) == [3, 4]
            assert (await client.get(job)).json["status"] == "completed"

            # Format 1 has no time of ending, so this job's week began with the migration.
            done = "/jobs/d16d66b38232a0062e8e2f83ab47dbf1/events"
            assert sse_ids((await client.get(done)).body) == [1, 2, 3, 4]
            await trio.sleep(86400)
            assert sse_ids((await client.get(done)).body) == [4]


async def test_a_server_carries_on_from_format_2(tmp_path, autojump_clock):
    async def statuses(reference):
        jobs = (await client.get(f"/jobs?reference={reference}", ANN)).json["jobs"]
        return [job["status"] for job in jobs]

    with closing(Store(restored(tmp_path, 2))) as store:
        async with running(store, webhook_secret=SECRET, attempts=2) as client:
            body = {"reference": "done", "duration": 0, "progressEvents": 1}
            replay = await client.post(body, ANN | {"Idempotency-Key": "done"})
            assert replay.json == {"jobId": "job1", "token": "job2"}
            assert (await client.get("/jobs/job1", BO)).status == 404
            messages = (await client.get("/jobs/job1/messages?token=job2")).json["messages"]
            assert [message["data"] for message in messages] == ["first", "second"]

            await client.post({"reference": "late", "providerId": "q"}, ANN | OPERATOR)
            await trio.sleep(1000)
            assert await statuses("running") == await statuses("external") == ["completed"]
            assert await statuses("late") == ["failed"]
            letters = (await client.get("/dead-letters", ANN)).json["deadLetters"]
            assert [(each["id"], each["attempts"], each["retriedAs"]) for each in letters] == [
                ("job3", 2, "job9"),
                ("job9", 2, None),
            ]


def test_serve_refuses_a_newer_database_and_leaves_it_alone(tmp_path):
    path, newer = restored(tmp_path, FORMAT_VERSION), FORMAT_VERSION + 1
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA user_version = {newer}")
    before = path.read_bytes()
    refusal = chaoslab("serve", "--port", 0, "--db", path)
    assert refusal.returncode == 2
    assert (
        f"has format {newer}, and this chaoslab reads formats 1 to {FORMAT_VERSION}. "
        "Upgrade chaoslab"
    ) in " ".join(refusal.stderr.split())
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


async def test_a_server_carries_on_from_format_3(tmp_path, autojump_clock):
    effects = []

    def ledger(step, what):
        if what == "effect" and step.name != "work":
            effects.append(step.name)

    with closing(Store(restored(tmp_path, 3))) as store:
        [waiting] = store.outbox(after=0, limit=9).values()
        assert (waiting.backend, waiting.fail_step) == ("bullmq", "charge")
        async with running(store, backend="bullmq", worker_secret=SECRET, ledger=ledger):
            await trio.sleep(100)
    assert sorted(effects) == ["charge", "release", "ship"]


async def test_an_external_job_from_format_3_gets_a_whole_timeout(tmp_path, autojump_clock):
    with closing(sqlite3.connect(path := restored(tmp_path, 3))) as database, database:
        database.execute("UPDATE jobs SET external = 1, backend = 'pool' WHERE id = 'job7'")
    await trio.sleep(5000)
    with closing(Store(path)) as store:
        async with running(store, backend="bullmq", worker_secret=SECRET, provider_timeout=99):
            await trio.sleep(98)
            assert not store.newest_event("job7").is_end
            await trio.sleep(2)
            assert store.failures.is_dead_letter("job7")


async def test_a_server_carries_on_from_format_4(tmp_path, autojump_clock):
    with closing(Store(restored(tmp_path, 4))) as store:
        async with running(store, provider_timeout=500) as client:
            key = {"Idempotency-Key": "1b4e28ba-2fa1-41d2-883f-0016d3cca427"}
            assert (await client.post({"duration": 0}, ANN | key)).json["jobId"] == "job1"
            assert (await client.post({"duration": 0}, BO | key)).status == 422
            late = (await client.post({}, ANN, to="/dead-letters/job3/retry")).json["jobId"]
            await trio.sleep(599)
            ends = [store.newest_event(job).status for job in (late, "job5", "job2")]
            assert ends == ["completed", "processing", "completed"]
            await trio.sleep(2)
            assert store.failures.is_dead_letter("job5")


def test_a_database_of_format_5_has_an_sqs_jobs_place(tmp_path):
    with closing(Store(restored(tmp_path, 5))) as store:
        [job] = store.outbox(after=0, limit=9).values()
        place = Place(Checkpoint(done=1), LastAttempt(2, running_since=12.5))
        assert (job.backend, store.checkpoints.place_of(job)) == ("sqs", place)
