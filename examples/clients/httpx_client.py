"""A client that runs each job once and learns how it ended, with httpx and server-sent events."""

import asyncio
import json
import random
import time
import uuid
from typing import Any

import httpx

ENDS = ("completed", "failed")
WORTH_RETRYING = (408, 409, 425, 429)
WATCHDOG_S = 35  # over twice the server's heartbeat
LOOK_UP_AFTER_S = 3600  # well under the time for which the server keeps a key

device: Any
running: dict[str, asyncio.Task[None]] = {}


def launch(given: Any) -> None:
    global device
    device = given
    for operation in list(device.storage):
        start(operation)


def tap(operation: str, body: dict[str, Any]) -> None:
    # Saved before it is sent, so that a second tap or a relaunch sends the same key.
    if operation not in device.storage:
        save(operation, {"key": str(uuid.uuid4()), "body": body, "tapped_at": time.time()})
        start(operation)


def came_back() -> None:
    """Its connections may have died meanwhile, so each operation begins again on a new one."""
    for operation in list(device.storage):
        running[operation].cancel()
        start(operation)


def save(operation: str, saved: dict[str, Any]) -> None:
    device.storage[operation] = json.dumps(saved)


def start(operation: str) -> None:
    running[operation] = asyncio.create_task(run(operation))


async def run(operation: str) -> None:
    saved, ceiling, end = json.loads(device.storage[operation]), 1.0, None
    while True:
        wait = 0.0
        try:
            # A new pool for each try, since what killed one connection has likely killed the rest.
            async with httpx.AsyncClient(
                base_url=device.address, headers=device.headers, timeout=10
            ) as http:
                if "job" not in saved:
                    saved["job"] = await submit(http, saved)
                    save(operation, saved)
                    device.show(operation, "accepted", saved["job"])
                else:
                    answer = await http.get(f"/jobs/{saved['job']}")
                    end = show(operation, saved, answer.raise_for_status().json())
                    ceiling = 1.0
                end = end or await listen(http, operation, saved)
        except httpx.HTTPStatusError as refusal:
            status = refusal.response.status_code
            if 400 <= status < 500 and status not in WORTH_RETRYING:
                device.show(operation, end := "error")
            asked = refusal.response.headers.get("Retry-After", "")
            wait = float(asked) if asked.isdecimal() else 0.0
        except (httpx.TransportError, ValueError):  # the latter for a captive portal's page
            device.show(operation, "reconnecting")
        if end:
            del device.storage[operation], running[operation]
            return
        await asyncio.sleep(wait + random.uniform(0, ceiling))
        ceiling = min(2 * ceiling, 15.0)


async def submit(http: httpx.AsyncClient, saved: dict[str, Any]) -> str:
    if time.time() - saved["tapped_at"] > LOOK_UP_AFTER_S:
        answer = await http.get("/jobs", params={"reference": saved["body"]["reference"]})
        for job in answer.raise_for_status().json()["jobs"]:
            return str(job["id"])
    answer = await http.post("/jobs", json=saved["body"], headers={"Idempotency-Key": saved["key"]})
    return str(answer.raise_for_status().json()["jobId"])


async def listen(http: httpx.AsyncClient, operation: str, saved: dict[str, Any]) -> str | None:
    """Reads the job's stream, and gives its end, if that comes before the stream closes."""
    path, resume = f"/jobs/{saved['job']}/events", {"Last-Event-ID": str(saved.get("cursor", 0))}
    timeout = httpx.Timeout(10, read=WATCHDOG_S)
    async with http.stream("GET", path, headers=resume, timeout=timeout) as stream:
        async for line in stream.raise_for_status().aiter_lines():
            news = json.loads(line.removeprefix("data:")) if line.startswith("data:") else {}
            if "status" in news and (end := show(operation, saved, news)):
                return end
    return None


def show(operation: str, saved: dict[str, Any], news: dict[str, Any]) -> str | None:
    saved["cursor"] = news["eventId"]
    device.show(operation, news["status"], saved["job"], news["progress"])
    return news["status"] if news["status"] in ENDS else None
