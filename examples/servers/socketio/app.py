"""Jobs that start over HTTP, and report to a Socket.IO room each: `app.py PORT`.

Socket.IO carries only the events. The two HTTP routes, and their idempotency keys, are this app's.
"""

import sys
import uuid
from pathlib import Path

import socketio
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

sys.path.append(str(Path(__file__).parents[1]))
from work import work

# The defaults are 25 s and 20 s. With these, a client must answer pings to see a 5 s job end.
server = socketio.AsyncServer(async_mode="asgi", ping_interval=1, ping_timeout=3)
states: dict[str, str] = {}
keys: dict[str, tuple[str, str]] = {}


async def run(job_id: str, reference: str) -> None:
    async for step in work(reference):
        await server.emit("job", {"state": "running", "step": step}, to=job_id)
    states[job_id] = "done"
    await server.emit("job", {"state": "done"}, to=job_id)


@server.event
async def watch(sid: str, job_id: str) -> None:
    await server.enter_room(sid, job_id)


async def submit(request: Request) -> JSONResponse:
    reference = (await request.json())["reference"]
    key = request.headers.get("Idempotency-Key", uuid.uuid4().hex)
    job_id, first_reference = keys.setdefault(key, (uuid.uuid4().hex, reference))
    if reference != first_reference:
        return JSONResponse({"error": "That key was used for another job"}, 422)
    if job_id not in states:
        states[job_id] = "running"
        server.start_background_task(run, job_id, reference)
    return JSONResponse({"id": job_id}, 202)


async def status(request: Request) -> JSONResponse:
    if state := states.get(request.path_params["job_id"]):
        return JSONResponse({"state": state}, headers={"Cache-Control": "no-store"})
    return JSONResponse({"error": "No such job"}, 404)


routes = [Route("/jobs", submit, methods=["POST"]), Route("/jobs/{job_id}", status)]
app = socketio.ASGIApp(server, Starlette(routes=routes))

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
