"""A worker's signed calls to the server: for jobs, and with news of them."""

import asyncio
import time
import uuid
from collections import deque
from functools import partial

import aiohttp
import msgspec

from chaoslab_server.backends.retrying import until_it_works
from chaoslab_server.http.routes.webhooks import WorkerPayload, WorkerUpdate
from chaoslab_server.jobs.recipe import Recipe, Setback
from chaoslab_server.signatures import sign_webhook

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=10)


class Cursor(msgspec.Struct, frozen=True):
    """A position in the outbox. The job tells the server whether it is one in its own."""

    after: int = 0
    job: str | None = None


class Page(msgspec.Struct):
    recipes: list[Recipe]
    next: int

    def cursor_after(self, asked: Cursor) -> Cursor:
        return Cursor(self.next, self.recipes[-1].job) if self.recipes else asked


class Caller:
    def __init__(self, session: aiohttp.ClientSession, secret: str) -> None:
        self._session = session
        self._secret = secret
        self._unsent: dict[str, tuple[deque[float], asyncio.Task[None]]] = {}  # progress, by job
        self._unfinished: set[str] = set()  # as far as the server has said

    async def outbox(self, cursor: Cursor) -> Page:
        page = msgspec.json.decode(await self._post("/outbox", cursor), type=Page)
        self._unfinished.update(recipe.job for recipe in page.recipes)
        return page

    async def has_ended(self, job: str) -> bool:
        """It asks only about a job that it has not seen in the outbox."""
        if job in self._unfinished:
            return False
        ask = partial(self._post, "/outbox/ended", {"job": job})
        answer = await until_it_works("ask the server", ask)
        return msgspec.json.decode(answer, type=dict[str, bool])["ended"]

    async def report_progress(self, job: str, progress: float) -> None:
        """Returns at once, so that a server that is down or slow costs no attempt its time."""
        if job not in self._unsent:
            self._unsent[job] = deque(), asyncio.create_task(self._send_progress(job))
        self._unsent[job][0].append(progress)

    async def report_end(self, job: str, setback: Setback | None) -> None:
        """Returns only once the server has stored it."""
        if job in self._unsent:
            await asyncio.shield(self._unsent[job][1])
        await self._report(WorkerUpdate(job, "failed" if setback else "completed", setback=setback))
        self._unfinished.discard(job)

    async def _send_progress(self, job: str) -> None:
        waiting = self._unsent[job][0]
        while waiting:
            await self._report(WorkerUpdate(job, "processing", waiting.popleft()))
        del self._unsent[job]

    async def _report(self, update: WorkerUpdate) -> None:
        send = partial(self._post, "/webhooks", WorkerPayload(update))
        await until_it_works("report to the server", send)

    async def _post(self, path: str, document: object) -> bytes:
        body = msgspec.json.encode(document)
        headers = sign_webhook(self._secret, f"msg_{uuid.uuid4().hex}", int(time.time()), body)
        async with self._session.post(
            path, data=body, headers=headers, timeout=_TIMEOUT, raise_for_status=True
        ) as response:
            return await response.read()
