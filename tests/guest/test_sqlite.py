"""SQLite in a guest, alone and under the libraries that apps reach it through."""

import json
import sqlite3
from datetime import UTC, datetime

import pytest

from chaoslab.guests.process import EPOCH
from guest_driver import printed


def test_its_clock_is_virtual(serve):
    source = """
    import sqlite3, time
    db = sqlite3.connect("db")
    db.execute("create table t (n, at default current_timestamp)")
    time.sleep(86400)
    db.execute("insert into t (n) values (1)")
    result = db.execute('''select at, datetime('now'), current_date || ' ' || current_time,
        0 + strftime('%s'), round((julianday() - 2440587.5) * 86400) from t''').fetchone()
    """
    tomorrow = EPOCH + 86400
    text = f"{datetime.fromtimestamp(tomorrow, UTC):%Y-%m-%d %H:%M:%S}"
    assert printed(serve, source) == [text, text, text, tomorrow, tomorrow]


@pytest.mark.parametrize("name", [":memory:", "db"])
def test_its_randomness_comes_from_the_seed(serve, name):
    source = f"""
    import sqlite3
    result = sqlite3.connect({name!r}).execute("select random(), hex(randomblob(8))").fetchone()
    """
    first, again, other = (printed(serve, source, seed=seed) for seed in "112")
    assert first == again
    assert not set(first) & set(other)


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_it_waits_for_a_lock_just_where_sqlite_does(serve, journal):
    source = f"""
    import sqlite3, threading, time

    def connect(**options):
        return sqlite3.connect("db", isolation_level=None, check_same_thread=False, **options)

    def outcome(db, *statements):
        before = time.monotonic()
        try:
            for statement in statements:
                db.execute(statement).fetchall()
            ended = "done"
        except sqlite3.OperationalError as error:
            ended = str(error)
        db.rollback()
        return ended, round(time.monotonic() - before)

    holder, write = connect(), "insert into t values (1)"
    holder.executescript("pragma journal_mode = {journal}; create table t (n); begin immediate")
    result = [
        outcome(connect(), write),
        outcome(connect(timeout=30), write),
        outcome(connect(), "pragma busy_timeout = 2000", write),
        outcome(connect(), "begin", "select * from t", write),
    ]
    # Another thread comes to the connection while it waits.
    shared = connect()
    threading.Timer(1, lambda: shared.execute("select 1")).start()
    threading.Timer(3, holder.commit).start()
    result.append(outcome(shared, write))
    """
    locked = "database is locked"
    expected = [[locked, 5], [locked, 30], [locked, 2], [locked, 0], ["done", 3]]
    assert printed(serve, source) == expected


def test_a_bulk_load_takes_little_time(serve):
    source = """
    import sqlite3, time
    with sqlite3.connect("db") as db:
        db.execute("create table t (n)")
        for n in range(10_000):
            db.execute("insert into t values (?)", [n])
    result = time.monotonic()
    """
    assert printed(serve, source) < 0.5


def test_a_database_beside_the_code_is_left_as_it_was(serve, tmp_path):
    (tmp_path / "code").mkdir()
    with sqlite3.connect(tmp_path / "code/db") as db:
        db.executescript("create table t (n); insert into t values (1)")
    source = """
    import os, sqlite3
    path = os.path.dirname(__file__) + "/db"
    sqlite3.connect(path).executescript("insert into t values (2)")
    db = sqlite3.connect(f"file:{path}?mode=rw", uri=True)
    db.execute("attach ? as again", [path])
    db.executescript("insert into again.t values (3)")
    result = [n for n, in db.execute("select n from main.t")]
    """
    assert printed(serve, source) == [1, 2, 3]
    assert db.execute("select n from t").fetchall() == [(1,)]
    db.close()


# Each app's /claim inserts a row unless there is one, and answers with the number of rows.
FASTAPI = """
import sqlite3
from fastapi import FastAPI

app = FastAPI()
sqlite3.connect("db").execute("create table if not exists t (n)")
COUNT, INSERT = "select count(*) from t", "insert into t values (1)"
"""
APPS = {
    "sqlite3": FASTAPI
    + """
@app.get("/claim")
def claim():
    with sqlite3.connect("db") as db:
        if not db.execute(COUNT).fetchone()[0]:
            db.execute(INSERT)
    return db.execute(COUNT).fetchone()[0]
""",
    "aiosqlite": FASTAPI
    + """
import aiosqlite

@app.get("/claim")
async def claim():
    async with aiosqlite.connect("db") as db:
        if not (await db.execute_fetchall(COUNT))[0][0]:
            await db.execute(INSERT)
            await db.commit()
        return (await db.execute_fetchall(COUNT))[0][0]
""",
    "sqlalchemy": FASTAPI
    + """
from sqlalchemy import create_engine, text

engine = create_engine("sqlite:///db")

@app.get("/claim")
def claim():
    with engine.connect() as db:
        if not db.scalar(text(COUNT)):
            db.execute(text(INSERT))
            db.commit()
        return db.scalar(text(COUNT))
""",
    "sqlalchemy-async": FASTAPI
    + """
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine

engine = create_async_engine("sqlite+aiosqlite:///db")

@app.get("/claim")
async def claim():
    async with engine.connect() as db:
        if not await db.scalar(text(COUNT)):
            await db.execute(text(INSERT))
            await db.commit()
        return await db.scalar(text(COUNT))
""",
    "django": """
import sqlite3
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.db import models
from django.http import JsonResponse
from django.urls import path

settings.configure(
    ROOT_URLCONF="app",
    ALLOWED_HOSTS=["*"],
    MIDDLEWARE=["django.middleware.common.CommonMiddleware"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}},
)
app = get_asgi_application()
sqlite3.connect("db").execute("create table if not exists t (id integer primary key)")

class Row(models.Model):
    class Meta:
        app_label, db_table = "app", "t"

def claim(request):
    if not Row.objects.exists():
        Row.objects.create()
    return JsonResponse(Row.objects.count(), safe=False)

urlpatterns = [path("claim", claim)]
""",
}


@pytest.mark.parametrize("library", APPS)
def test_a_check_then_an_insert_can_race(serve, library):
    served = serve(APPS[library])
    for connection in [served.request("/claim") for _ in range(8)]:
        assert served.response(connection)[0].status_code == 200, served.output
    assert served.json("/claim") > 1


def test_a_replica_waits_for_the_lock_of_another_until_that_is_killed(serve):
    source = (
        APPS["sqlite3"]
        + """
@app.get("/hold")
def hold():
    db = sqlite3.connect("db")
    db.execute(INSERT)
    db.commit()
    db.execute("begin exclusive")
    db.execute(INSERT)
    __import__("time").sleep(60)
"""
    )
    one, other = serve(source), serve(source)
    one.request("/hold")
    one.wait(1)
    waiting = other.request("/claim")
    other.wait(3)
    assert not other.received[waiting]
    one.process.kill()
    assert json.loads(other.response(waiting)[1]) == 1  # what was committed, with no fsync
    assert other.now < 3.2


def test_a_slow_write_waits_before_others_can_see_it_and_a_read_does_not(serve):
    source = """
    import sqlite3, time
    from chaoslab_guest import scheduler

    scheduler.current().threads.write_delay = 1
    db = sqlite3.connect("db", isolation_level=None)
    db.execute("create table t (n)")
    result = []
    for step in [
        "/* why */ insert into t values (1)", "with n as (select 2) update t set n = 2",
        "select replace (n, 1, 2) from t", "begin", "delete from t", "commit",
        "begin", db.commit, "begin", db.rollback,
    ]:
        before = time.monotonic()
        step() if callable(step) else db.execute(step)
        result.append(round(time.monotonic() - before))
    """
    assert printed(serve, source) == [1, 1, 0, 0, 0, 1, 0, 1, 0, 0]
