"""Quart with a WebSocket, and a store in memory whose calls take no time. Tests set FLAW."""

import asyncio
import subprocess
import uuid
from collections import Counter, defaultdict

from quart import Quart, abort, request, websocket

FLAW = ""
app = Quart(__name__)
stored, runs, queues, tasks = {}, Counter(), defaultdict(list), []


async def get(name):
    value = stored.get(name)
    await asyncio.sleep(0)
    return value


async def put_if_new(name, value):
    await asyncio.sleep(0)
    return stored.setdefault(name, value)


async def convert(video, name):
    runs[name] += 1
    await asyncio.sleep(3)
    stored[video] = "done"
    for queue in queues[video]:
        queue.put_nowait("done")


@app.post("/videos")
async def submit():
    key, name = request.headers["Idempotency-Key"], (await request.get_json())["name"]
    new = uuid.uuid4().hex
    if FLAW == "key-race":
        video = stored[key] = await get(key) or new
    else:
        video = await put_if_new(key, new)
    if video == new:
        stored[video] = "running"
        tasks.append(asyncio.create_task(convert(video, name)))
    elif FLAW == "shells-out":
        subprocess.run(["true"])  # noqa: ASYNC221
    return {"id": video}, 202


@app.get("/videos/<video>")
async def status(video):
    return {"state": await get(video) or abort(404)}


@app.websocket("/live")
async def live():
    video, queue = (await websocket.receive_json())["watch"], asyncio.Queue()
    if FLAW != "lost-end":
        queues[video].append(queue)
    state = await get(video)
    if FLAW == "lost-end":
        queues[video].append(queue)
    while state:
        await websocket.send_json({"state": state})
        state = state == "running" and await queue.get()


@app.get("/runs/<name>")
async def count(name):
    return {"runs": runs[name]}
