"""A small Starlette app that keeps its jobs in memory, for tests of the commands."""

SOURCE = """
import asyncio, json, os, time, uuid
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

KEY_LIFETIME_S = 24 * 3600
jobs, keys, tasks = {}, {}, []
print("\\x1b[32mup\\x1b[0m <b>[red]", object(), os.getcwd(), "\\x1b]0;t\\x07")

async def work(job):
    for job["step"] in range(3):
        await asyncio.sleep(1)
    job["state"] = "done"

async def submit(request):
    body, key = await request.json(), request.headers["idempotency-key"]
    print("submit", request.headers["x-request"], request.headers["authorization"])
    print("\\x1b[1m".join(request.headers["authorization"]))
    if key not in keys or keys[key][2] < time.time() - KEY_LIFETIME_S:
        job = {"id": uuid.uuid4().hex, "state": "running", "step": 0}
        jobs[job["id"]], keys[key] = job, (job, body, time.time())
        tasks.append(asyncio.create_task(work(job)))
    return JSONResponse(keys[key][0], 202 if keys[key][1] == body else 422)

async def status(request):
    job = jobs.get(request.path_params["id"])
    return JSONResponse(job, 200 if job else 404)

async def events(request):
    job = jobs[request.path_params["id"]]
    async def follow():
        while job["state"] != "done":
            yield f"data: {json.dumps(job)}\\n\\n"
            await asyncio.sleep(0.5)
        yield f"data: {json.dumps(job)}\\n\\n"
    return StreamingResponse(follow(), media_type="text/event-stream")

app = Starlette(routes=[
    Route("/jobs", submit, methods=["POST"]),
    Route("/jobs/{id}", status),
    Route("/jobs/{id}/events", events),
])
"""
SECRET = "typed-in-0123456789"
TARGET = f"""
app = "small:app"
[headers]
Authorization = "Bearer {SECRET}"
X-Request = "{{uuid}}"
[submit]
path = "/jobs"
body = {{ reference = "{{operation}}" }}
job_id = "id"
[status]
path = "/jobs/{{job_id}}"
state = "state"
succeeded = ["done"]
[events]
path = "/jobs/{{job_id}}/events"
state = "state"
"""


def write_small(folder, edits=None, *, keys="", tables=""):
    """Writes the app with some of its text replaced, and gives its target file."""
    source = SOURCE
    for old, new in (edits or {}).items():
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    (folder / "small.py").write_text(source)
    (folder / "target.toml").write_text(f"{keys}{TARGET}{tables}")
    return folder / "target.toml"
