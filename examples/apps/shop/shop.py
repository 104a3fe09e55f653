"""A shop whose orders take ten seconds to fulfil: FastAPI on SQLite, in any number of replicas."""

import asyncio
import json
import logging
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated

import aiosqlite
from fastapi import Depends, FastAPI, Header, HTTPException, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

DATABASE = "shop.db"
KEY_LIFETIME_S = 7 * 24 * 3600
STEPS, STEP_S, LEASE_S = 5, 2, 5
SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY, key TEXT UNIQUE, item TEXT, reference TEXT, created REAL,
    step INTEGER DEFAULT 0, leased_until REAL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS by_reference ON orders (reference);
"""

logging.basicConfig(level=logging.INFO, format="%(message)s")
log = logging.getLogger("shop")
db: aiosqlite.Connection
workers: set[asyncio.Task[None]] = set()
listeners: defaultdict[str, set[asyncio.Queue[int]]] = defaultdict(set)


async def select(query: str, *values: object) -> list[aiosqlite.Row]:
    # While a cursor is open, its connection cannot write after another replica has.
    return list(await db.execute_fetchall(query, values))


async def change(statement: str, *values: object) -> bool:
    return (await db.execute(statement, values)).rowcount > 0


async def load(order_id: str) -> aiosqlite.Row:
    for order in await select("SELECT * FROM orders WHERE id = ?", order_id):
        return order
    raise HTTPException(404, "No such order")


def document(order_id: str, step: int) -> dict[str, str | int]:
    return {"id": order_id, "state": "shipped" if step == STEPS else "packing", "step": step}


async def fulfil(order_id: str) -> None:
    """Does the steps that are left. The lease keeps two replicas from both doing them."""
    claim = "UPDATE orders SET leased_until = ?1 + ?2 WHERE id = ?3 AND leased_until < ?1"
    while not await change(claim, time.time(), LEASE_S, order_id):  # noqa: ASYNC110
        await asyncio.sleep(1)
    for step in range((await load(order_id))["step"] + 1, STEPS + 1):
        await asyncio.sleep(STEP_S)  # the work
        done = "UPDATE orders SET step = ?, leased_until = ? WHERE id = ?"
        await change(done, step, time.time() + LEASE_S, order_id)
        for queue in listeners.get(order_id, ()):
            queue.put_nowait(step)
    log.info("Order %s is shipped", order_id)


def start(order_id: str) -> None:
    workers.add(worker := asyncio.create_task(fulfil(order_id)))
    worker.add_done_callback(workers.discard)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    global db
    async with aiosqlite.connect(DATABASE, isolation_level=None) as db:
        db.row_factory = aiosqlite.Row
        await db.executescript(SCHEMA)
        for order in await select("SELECT id FROM orders WHERE step < ?", STEPS):
            log.info("Order %s is resumed", order["id"])
            start(order["id"])
        yield


app = FastAPI(lifespan=lifespan)
Order = Annotated[aiosqlite.Row, Depends(load)]


class NewOrder(BaseModel):
    item: str
    reference: str


@app.post("/orders", status_code=202)
async def submit(new: NewOrder, idempotency_key: Annotated[str, Header()]) -> dict[str, str | int]:
    key, order_id, now = idempotency_key, uuid.uuid4().hex[:12], time.time()
    await change(
        "UPDATE orders SET key = NULL WHERE key = ? AND created < ?", key, now - KEY_LIFETIME_S
    )
    # The unique index decides which of two requests is the first. A look beforehand could not.
    insert = "INSERT OR IGNORE INTO orders (id, key, item, reference, created) VALUES (?,?,?,?,?)"
    if await change(insert, order_id, key, new.item, new.reference, now):
        log.info("Order %s is placed for %s", order_id, new.reference)
        start(order_id)
    order, *_ = await select("SELECT * FROM orders WHERE key = ?", key)
    if (order["item"], order["reference"]) != (new.item, new.reference):
        raise HTTPException(422, "That key was used for another order")
    return document(order["id"], order["step"])


@app.get("/orders/{order_id}")
async def status(order: Order, response: Response) -> dict[str, str | int]:
    response.headers["Cache-Control"] = "no-store"
    return document(order["id"], order["step"])


async def follow(order_id: str, sent: int) -> AsyncIterator[str]:
    """The steps after `sent`. It listens before it looks, so that none falls between the two."""
    queue = asyncio.Queue[int]()
    listeners[order_id].add(queue)
    try:
        while sent < STEPS:
            step = (await load(order_id))["step"]
            while sent < step:
                sent += 1
                yield f"id: {sent}\ndata: {json.dumps(document(order_id, sent))}\n\n"
            if sent < STEPS:
                yield "event: heartbeat\ndata: {}\n\n"
                with suppress(TimeoutError):  # another replica's steps do not reach the queue
                    await asyncio.wait_for(queue.get(), STEP_S + 0.5)
    finally:
        listeners[order_id].discard(queue)
        if not listeners[order_id]:
            del listeners[order_id]


@app.get("/orders/{order_id}/events")
async def events(order: Order, last_event_id: Annotated[int, Header(ge=0)] = 0) -> Response:
    if last_event_id >= STEPS:
        return Response(status_code=204)  # which tells EventSource to stop reconnecting
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(follow(order["id"], last_event_id), 200, headers, "text/event-stream")


@app.get("/executions/{reference}")
async def executions(reference: str) -> dict[str, int]:
    """For tests: how many orders were taken up under a reference. Resuming one does not count."""
    taken_up = "SELECT id FROM orders WHERE reference = ? AND leased_until > 0"
    return {"count": len(await select(taken_up, reference))}
