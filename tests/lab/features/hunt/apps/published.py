"""Jobs in SQLite, with a connection for each query, whose end is published on a stream."""

import asyncio
import json
from collections import defaultdict

import aiosqlite
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

FLAW = ""
listeners, workers = defaultdict(list), []


async def query(statement, *values):
    async with aiosqlite.connect("jobs.db", isolation_level=None) as db:
        return await db.execute_fetchall(statement, values)


def publish(key):
    for queue in listeners[key]:
        queue.put_nowait("done")


async def work(key):
    await asyncio.sleep(3)
    if FLAW == "publish-first":
        publish(key)
    await query("UPDATE jobs SET state = 'done' WHERE key = ?", key)
    if FLAW != "publish-first":
        publish(key)


async def submit(request):
    key = request.headers["idempotency-key"]
    await query("CREATE TABLE IF NOT EXISTS jobs (key PRIMARY KEY, state)")
    if await query("INSERT OR IGNORE INTO jobs VALUES (?, 'running') RETURNING key", key):
        workers.append(asyncio.create_task(work(key)))
    return JSONResponse({"id": key}, 202)


async def state_of(key):
    return (await query("SELECT state FROM jobs WHERE key = ?", key))[0][0]


async def status(request):
    return JSONResponse({"state": await state_of(request.path_params["key"])})


async def follow(key):
    listeners[key].append(queue := asyncio.Queue())
    state = await state_of(key)
    yield f"data: {json.dumps({'state': state})}\n\n"
    if state != "done":
        yield f"data: {json.dumps({'state': await queue.get()})}\n\n"


async def events(request):
    return StreamingResponse(follow(request.path_params["key"]), media_type="text/event-stream")


app = Starlette(
    routes=[
        Route("/jobs", submit, methods=["POST"]),
        Route("/jobs/{key}", status),
        Route("/jobs/{key}/events", events),
    ]
)
