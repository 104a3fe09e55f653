"""A graph with one slow node, on the in-memory server that `langgraph dev` runs: `app.py PORT`."""

import json
import os
import sys
from pathlib import Path
from typing import TypedDict

os.environ["LANGGRAPH_NO_VERSION_CHECK"] = "true"
os.environ["LANGGRAPH_CLI_NO_ANALYTICS"] = "1"
os.environ["LANGSMITH_TRACING"] = "false"
os.environ["LOG_LEVEL"] = "WARNING"
sys.path.append(str(Path(__file__).parents[1]))

from langgraph.config import get_stream_writer
from langgraph.graph import START, StateGraph
from langgraph_api.cli import run_server
from work import work


class Export(TypedDict):
    reference: str


async def export(state: Export) -> Export:
    report = get_stream_writer()
    async for step in work(state["reference"]):
        report({"step": step})
    return state


# With a key, the server reports its usage.
for name in [name for name in os.environ if name.startswith("LANG") and name.endswith("_KEY")]:
    del os.environ[name]

graph = StateGraph(Export).add_node(export).add_edge(START, "export").compile()


def create_app() -> object:
    """The server's ASGI app, with the settings that `run_server` gives it below."""
    os.environ.update(
        LANGSERVE_GRAPHS=json.dumps({"export": f"{__file__}:graph"}),
        N_JOBS_PER_WORKER="200",
        LANGGRAPH_DISABLE_FILE_PERSISTENCE="true",
        LANGGRAPH_ALLOW_BLOCKING="true",
        LANGGRAPH_RUNTIME_EDITION="inmem",
        LANGSMITH_LANGGRAPH_API_VARIANT="local_dev",
        MIGRATIONS_PATH="__inmem",
        DATABASE_URI=":memory:",
        REDIS_URI="fake",
    )
    from langgraph_api.server import app

    return app


if __name__ == "__main__":
    run_server(
        port=int(sys.argv[1]),
        graphs={"export": f"{__file__}:graph"},
        n_jobs_per_worker=200,
        disable_persistence=True,
        allow_blocking=True,  # for the ledger
    )
