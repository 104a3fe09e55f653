"""Flaws in how an event stream is sent."""

import zlib
from collections.abc import Collection
from typing import Any

from hypercorn.typing import ASGIFramework

from chaoslab.scenario.model import Flaw

_EVENT_STREAM = (b"content-type", b"text/event-stream")


def with_stream_flaws(app: ASGIFramework, flaws: Collection[Flaw]) -> ASGIFramework:
    if "no-accel-header" not in flaws and "compressed-stream" not in flaws:
        return app

    async def flawed(scope: Any, receive: Any, send: Any) -> None:
        compressor = None

        async def send_flawed(message: Any) -> None:
            nonlocal compressor
            if message["type"] == "http.response.start" and _EVENT_STREAM in message["headers"]:
                headers = dict(message["headers"])
                if "no-accel-header" in flaws:
                    del headers[b"x-accel-buffering"]
                if "compressed-stream" in flaws and message["status"] == 200:
                    headers[b"content-encoding"] = b"gzip"
                    compressor = zlib.compressobj(wbits=31)
                message = message | {"headers": list(headers.items())}
            elif compressor:
                # As compression middleware does, unless the handler asks it to flush.
                body = compressor.compress(message.get("body", b""))
                rest = b"" if message.get("more_body") else compressor.flush()
                message = message | {"body": body + rest}
            await send(message)

        await app(scope, receive, send_flawed if scope["type"] == "http" else send)

    return flawed
