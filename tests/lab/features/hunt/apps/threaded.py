"""Plain `def` routes on sqlite3, a thread for each job, and a long poll. Tests set FLAW."""

import random
import sqlite3
import threading
import time
import uuid
from collections import defaultdict
from contextlib import closing

from fastapi import FastAPI, Header, HTTPException

FLAW = ""
PAGES = 3
news = defaultdict(threading.Condition)
app = FastAPI()


def sql(statement, *values):
    with closing(sqlite3.connect("reports.db", isolation_level=None)) as db:
        return db.execute(statement, values).fetchall()


def render(report):
    if FLAW == "begins-again":
        sql("UPDATE reports SET page = 0, runs = runs + 1 WHERE id = ?", report)
    sql("UPDATE reports SET runs = 1 WHERE id = ? AND runs = 0", report)
    for page in range(read(report)["page"] + 1, PAGES + 1):
        time.sleep(random.uniform(0.5, 1.5))
        broken = FLAW == "flaky" and page == PAGES and random.random() < 0.3
        sql("UPDATE reports SET page = ?, broken = ? WHERE id = ?", page, broken, report)
        with news[report]:
            news[report].notify_all()


def start(report):
    threading.Thread(target=render, args=(report,), daemon=True).start()


@app.get("/reports/{report}")
def read(report: str):
    for page, broken in sql("SELECT page, broken FROM reports WHERE id = ?", report):
        state = "broken" if broken else "ready" if page == PAGES else "working"
        return {"id": report, "page": page, "state": state}
    raise HTTPException(404)


@app.post("/reports")
def submit(body: dict, idempotency_key: str = Header()):
    report, key = uuid.uuid4().hex, idempotency_key
    if FLAW == "short-key":
        sql("UPDATE reports SET key = NULL WHERE made < ?", time.time() - 12 * 3600)
    if known := sql("SELECT id FROM reports WHERE key = ?", key):
        return read(known[0][0])
    insert = "INSERT OR IGNORE INTO reports (id, key, name, made) VALUES (?, ?, ?, ?) RETURNING id"
    if FLAW == "key-apart":  # a crash between these two leaves a job that its key does not name
        sql(insert, report, None, body["name"], time.time())
        if not sql("UPDATE OR IGNORE reports SET key = ? WHERE id = ? RETURNING id", key, report):
            sql("DELETE FROM reports WHERE id = ?", report)
            return submit(body, key)
    elif not sql(insert, report, key, body["name"], time.time()):
        return submit(body, key)
    start(report)
    return read(report)


@app.get("/reports/{report}/wait")
def wait(report: str, after: int = 0):
    if FLAW == "lost-end":
        if read(report)["page"] <= after:
            with news[report]:
                news[report].wait(25)
    else:
        with news[report]:
            news[report].wait_for(lambda: read(report)["page"] > after, 25)
    return read(report)


@app.get("/runs/{name}")
def runs(name: str):
    return {"runs": sum(n for (n,) in sql("SELECT runs FROM reports WHERE name = ?", name))}


sql("PRAGMA journal_mode = WAL")
sql(
    "CREATE TABLE IF NOT EXISTS reports (id PRIMARY KEY, "
    f"key {'' if FLAW == 'key-race' else 'UNIQUE'}, name, made, "
    "page DEFAULT 0, broken DEFAULT 0, runs DEFAULT 0)"
)
if FLAW != "lost-state":
    for (unfinished,) in sql("SELECT id FROM reports WHERE page < ?", PAGES):
        start(unfinished)
