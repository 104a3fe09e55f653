"""A FastAPI app with the reference server's pace: ten progress events, and a 15 s heartbeat."""

import asyncio
import json
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

JOB_S, STEPS, HEARTBEAT_S = 120, 11, 15

app = FastAPI()


class NewJob(BaseModel):
    reference: str


@dataclass
class Job:
    id: str
    step: int = 0
    changed: asyncio.Condition = field(default_factory=asyncio.Condition)
    task: asyncio.Task[None] | None = None

    async def work(self) -> None:
        while self.step < STEPS:
            await asyncio.sleep(JOB_S / STEPS)
            async with self.changed:
                self.step += 1
                self.changed.notify_all()

    def document(self, step: int) -> dict[str, str | int]:
        return {"id": self.id, "state": "done" if step == STEPS else "running", "step": step}

    async def events(self, sent: int) -> AsyncIterator[str]:
        while sent < STEPS:
            if sent < self.step:
                sent += 1
                yield f"id: {sent}\ndata: {json.dumps(self.document(sent))}\n\n"
                continue
            try:
                async with asyncio.timeout(HEARTBEAT_S), self.changed:
                    await self.changed.wait()
            except TimeoutError:
                yield "event: heartbeat\ndata: {}\n\n"


by_id: dict[str, Job] = {}
by_key: dict[str, Job] = {}


def find(job_id: str) -> Job:
    if job_id not in by_id:
        raise HTTPException(404)
    return by_id[job_id]


@app.post("/jobs", status_code=202)
async def submit(new: NewJob, idempotency_key: Annotated[str, Header()]) -> dict[str, str | int]:
    if (job := by_key.get(idempotency_key)) is None:
        job = by_key[idempotency_key] = Job(uuid.uuid4().hex)
        job.task, by_id[job.id] = asyncio.create_task(job.work()), job
    return job.document(job.step)


@app.get("/jobs/{job_id}")
async def status(job_id: str) -> dict[str, str | int]:
    job = find(job_id)
    return job.document(job.step)


@app.get("/jobs/{job_id}/events")
async def events(job_id: str, last_event_id: Annotated[int, Header()] = 0) -> StreamingResponse:
    return StreamingResponse(find(job_id).events(last_event_id), media_type="text/event-stream")
