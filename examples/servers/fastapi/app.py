"""One replica of an upload API behind a login: `app.py PORT memory|redis`.

The last word says where the idempotency middleware keeps its keys. Sessions, jobs and events are
in Redis either way, and any replica continues a job whose own replica has died.
"""

import asyncio
import json
import os
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import Cookie, Depends, FastAPI, Form, Header, HTTPException, Response, UploadFile
from idempotency_header_middleware import IdempotencyHeaderMiddleware
from idempotency_header_middleware.backends import MemoryBackend, RedisBackend
from redis.asyncio import Redis, RedisError
from sse_starlette import EventSourceResponse

sys.path.append(str(Path(__file__).parents[1]))
from work import SECONDS, STEPS, work

PASSWORD = os.environ["APP_PASSWORD"]
QUOTA = int(os.environ.get("QUOTA", "200"))  # of unfinished jobs, for each user
LEASE_MS = round(1000 * (3 + SECONDS / STEPS))
REDIS_URL = os.environ.get("REDIS_URL", "unix://?path=redis.sock")

redis = Redis.from_url(REDIS_URL, decode_responses=True, max_connections=1000)


async def run(job_id: str) -> None:
    """Does what is left of a job, and renews its lease at each step."""
    job = await redis.hgetall(f"job:{job_id}")
    first = await redis.hsetnx(f"job:{job_id}", "started", 1)
    async for step in work(job["reference"], None if first else await redis.llen(f"log:{job_id}")):
        await redis.rpush(f"log:{job_id}", json.dumps({"state": "running", "step": step}))
        await redis.pexpire(f"lease:{job_id}", LEASE_MS)
    async with redis.pipeline() as together:
        together.rpush(f"log:{job_id}", json.dumps({"state": "done"}))
        together.srem("unfinished", job_id).srem(f"unfinished:{job['user']}", job_id)
        await together.execute()


async def take_jobs() -> None:
    async with asyncio.TaskGroup() as jobs:
        while True:
            for job_id in await redis.smembers("unfinished"):
                if await redis.set(f"lease:{job_id}", 1, nx=True, px=LEASE_MS):
                    jobs.create_task(run(job_id))
            await asyncio.sleep(0.1)


async def redis_answers() -> bool:
    try:
        return await redis.ping()
    except RedisError:
        return False


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    while not await redis_answers():  # noqa: ASYNC110  (Redis starts beside this replica)
        await asyncio.sleep(0.1)
    worker = asyncio.create_task(take_jobs())
    yield
    worker.cancel()


app = FastAPI(lifespan=lifespan)


async def signed_in(session: Annotated[str, Cookie()] = "") -> str:
    if not (user := await redis.get(f"session:{session}")):
        raise HTTPException(401, "Log in first")
    return user


User = Annotated[str, Depends(signed_in)]


async def own_job(job_id: str, user: User) -> str:
    if await redis.hget(f"job:{job_id}", "user") != user:
        raise HTTPException(404, "No such job")
    return job_id


Job = Annotated[str, Depends(own_job)]


@app.post("/login")
async def login(
    username: Annotated[str, Form()], password: Annotated[str, Form()], response: Response
) -> dict[str, str]:
    """Lets in any name that comes with the one password."""
    if not secrets.compare_digest(password.encode(), PASSWORD.encode()):
        raise HTTPException(401, "Wrong password")
    session = secrets.token_urlsafe()
    await redis.set(f"session:{session}", username, ex=3600)
    response.set_cookie("session", session, httponly=True)
    return {"user": username}


@app.post("/imports", status_code=202)
async def submit(
    reference: Annotated[str, Form()], file: UploadFile, user: User, response: Response
) -> dict[str, str]:
    if await redis.scard(f"unfinished:{user}") >= QUOTA:
        raise HTTPException(429, "Too many unfinished jobs", {"Retry-After": "1"})
    job_id = secrets.token_hex(8)
    async with redis.pipeline() as together:
        job = {"reference": reference, "user": user, "size": file.size}
        together.hset(f"job:{job_id}", mapping=job)
        together.sadd("unfinished", job_id).sadd(f"unfinished:{user}", job_id)
        await together.execute()
    response.headers["Location"] = f"/imports/{job_id}"
    return {"id": job_id}


@app.get("/imports/{job_id}")
async def status(job: Job, response: Response) -> dict[str, str | int]:
    response.headers["Cache-Control"] = "no-store"
    latest = await redis.lindex(f"log:{job}", -1)
    return json.loads(latest) if latest else {"state": "queued"}


@app.get("/imports/{job_id}/events")
async def events(job: Job, last_event_id: Annotated[int, Header(ge=0)] = 0) -> EventSourceResponse:
    async def replay_then_follow() -> AsyncIterator[dict[str, str]]:
        sent = last_event_id
        while sent <= STEPS:  # the end is the event after the last step
            for event in await redis.lrange(f"log:{job}", sent, -1):
                sent += 1
                yield {"id": str(sent), "data": event}
            await asyncio.sleep(0.1)

    return EventSourceResponse(replay_then_follow())


if __name__ == "__main__":
    keys = {"memory": MemoryBackend(), "redis": RedisBackend(redis)}[sys.argv[2]]
    app.add_middleware(IdempotencyHeaderMiddleware, backend=keys)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
