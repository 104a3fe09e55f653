"""Makes the reference server commit the mistakes that `scenario/flaws.py` names, from outside."""

import json
import math
import sys
import zlib
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import trio
from hypercorn.typing import (
    ASGIFramework,
    ASGIReceiveCallable,
    ASGIReceiveEvent,
    ASGISendCallable,
    ASGISendEvent,
    HTTPScope,
    Scope,
)
from werkzeug.datastructures import Headers
from werkzeug.exceptions import HTTPException

from chaoslab.scenario.flaws import FLAWS, PROVIDER
from chaoslab.systems.reference.provider import Provider
from chaoslab_server import Job, JobEvent, Settings, Store
from chaoslab_server.jobs.runners import SagaFor, saga_for
from chaoslab_server.signatures import verify_webhook

_EVENT_STREAM = (b"content-type", b"text/event-stream")
_STREAM_ROUTES = ("events", "poll", "socket", "channel")


def loses_store(flaws: Collection[str]) -> bool:
    """Whether a restart empties the server's store."""
    return "memory-only" in flaws


def settings_with(flaws: Collection[str], settings: Settings) -> Settings:
    return replace(
        settings,
        attempts=sys.maxsize if "endless-attempts" in flaws else settings.attempts,
        attempt_timeout=math.inf if "no-attempt-timeout" in flaws else settings.attempt_timeout,
    )


def sagas_with(flaws: Collection[str]) -> SagaFor:
    if "no-compensation" not in flaws:
        return saga_for
    return lambda job, settings: replace(saga_for(job, settings), undo=[])


def with_stream_flaws(app: ASGIFramework, flaws: Collection[str]) -> ASGIFramework:
    """The app, with any flaws in how it sends an event stream."""
    if "no-accel-header" not in flaws and "compressed-stream" not in flaws:
        return app

    async def flawed(scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        compressor = None

        async def send_flawed(message: ASGISendEvent) -> None:
            nonlocal compressor
            if message["type"] == "http.response.start" and _EVENT_STREAM in message["headers"]:
                headers = dict(message["headers"])
                if "no-accel-header" in flaws:
                    del headers[b"x-accel-buffering"]
                if "compressed-stream" in flaws and message["status"] == 200:
                    headers[b"content-encoding"] = b"gzip"
                    compressor = zlib.compressobj(wbits=31)
                message = {**message, "headers": list(headers.items())}
            elif compressor and message["type"] == "http.response.body":
                # As compression middleware does, unless the handler asks it to flush.
                body = compressor.compress(message.get("body", b""))
                rest = b"" if message.get("more_body") else compressor.flush()
                message = {**message, "body": body + rest}
            await send(message)

        await app(scope, receive, send_flawed if scope["type"] == "http" else send)

    return flawed


class FlawedWebhooks:
    """Mishandles webhooks, for one life of the server. With no such flaw, it stays out."""

    def __init__(self, flaws: Collection[str], provider: Provider, store: Store) -> None:
        self.nursery: trio.Nursery  # for work that goes on when the provider hangs up
        self._flaws = [flaw for flaw in flaws if FLAWS[flaw].needs is PROVIDER]
        self._provider = provider
        self._store = store
        self._streams = Counter[str]()  # those that are open, by job
        self._seen: set[str] = set()

    async def fulfil(self, job: Job, end: JobEvent) -> None:
        if "webhook-work-before-ack" not in self._flaws:
            await self._provider.work_on(job)

    def around(self, app: ASGIFramework) -> ASGIFramework:
        async def flawed(
            scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable
        ) -> None:
            match [] if scope["type"] == "lifespan" else scope["path"].split("/"):
                case ["", "webhooks"] if scope["type"] == "http":
                    await self._receive(app, scope, receive, send)
                case ["", "jobs", job, route] if route in _STREAM_ROUTES:
                    self._streams[job] += 1
                    try:
                        await app(scope, receive, send)
                    finally:
                        self._streams[job] -= 1
                case _:
                    await app(scope, receive, send)

        return flawed if self._flaws else app

    async def _receive(
        self,
        app: ASGIFramework,
        scope: HTTPScope,
        receive: ASGIReceiveCallable,
        send: ASGISendCallable,
    ) -> None:
        body, more = b"", True
        while more:
            message = await receive()
            if message["type"] != "http.request":
                return
            body, more = body + message["body"], message.get("more_body", False)
        answer_in, answer_out = trio.open_memory_channel[int](1)

        async def handle() -> None:
            answer_in.send_nowait(await self._handle(app, scope, body))

        self.nursery.start_soon(handle)
        status = await answer_out.receive()
        await send({"type": "http.response.start", "status": status, "headers": []})
        await send({"type": "http.response.body", "body": b"", "more_body": False})

    async def _handle(self, app: ASGIFramework, scope: HTTPScope, body: bytes) -> int:
        flaws, provider = self._flaws, self._provider
        headers = Headers([(name.decode(), value.decode()) for name, value in scope["headers"]])
        webhook_id = headers["webhook-id"]
        if "webhook-unverified" not in flaws:
            try:
                verify_webhook(provider.secret, headers, body, provider.now())
            except HTTPException as refusal:
                return refusal.code or 400
        data = json.loads(body)["data"]
        if "webhook-to-streams-only" in flaws and not self._streams[data["jobId"]]:
            return 204
        if data["status"] != "processing" and (job := self._store.job(data["jobId"])):
            regardless = "webhook-work-per-delivery" in flaws
            if "webhook-work-before-ack" in flaws:
                if regardless or not self._store.newest_event(job.id).is_end:
                    await provider.work_on(job)
            elif regardless and webhook_id in self._seen:
                self.nursery.start_soon(provider.work_on, job)
        self._seen.add(webhook_id)
        # Signed afresh, so that the real route takes whatever has come this far.
        headers.update(provider.sign(webhook_id, body))
        pairs = [(name.lower().encode(), value.encode()) for name, value in headers]
        return await _status_of(app, {**scope, "headers": pairs}, body)


async def _status_of(app: ASGIFramework, scope: HTTPScope, body: bytes) -> int:
    """Call the app with one request, and give the status of its answer."""
    unread: list[ASGIReceiveEvent] = [{"type": "http.request", "body": body, "more_body": False}]
    statuses: list[int] = []

    async def receive() -> ASGIReceiveEvent:
        if unread:
            return unread.pop()
        await answered.wait()
        return {"type": "http.disconnect"}

    async def send(message: ASGISendEvent) -> None:
        if message["type"] == "http.response.start":
            statuses.append(message["status"])
        elif message["type"] == "http.response.body" and not message.get("more_body"):
            answered.set()

    answered = trio.Event()
    await app(scope, receive, send)
    return statuses[0]
