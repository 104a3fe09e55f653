"""A Gradio app with one slow function that reports its progress: `app.py PORT`."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # which also stops the version check
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
sys.path.append(str(Path(__file__).parents[1]))

import gradio
from fastapi import FastAPI
from work import work


async def export(reference: str) -> AsyncIterator[str]:
    async with aclosing(work(reference)) as steps:
        async for step in steps:
            yield f"step {step}"


# By default Gradio runs one call at a time, and the rest wait in its queue.
interface = gradio.Interface(
    export, "text", "text", api_name="export", concurrency_limit=None, flagging_mode="never"
)


def create_app() -> FastAPI:
    """The same as an ASGI app, since `launch` opens a port of its own."""
    interface.max_threads = 200
    return gradio.mount_gradio_app(FastAPI(), interface.queue(), "/", ssr_mode=False)


if __name__ == "__main__":
    interface.launch(
        server_name="127.0.0.1",
        server_port=int(sys.argv[1]),
        max_threads=200,
        share=False,
        ssr_mode=False,
        quiet=True,
    )
