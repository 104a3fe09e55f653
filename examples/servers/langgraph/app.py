"""A graph with one slow node, on the in-memory server that `langgraph dev` runs: `app.py PORT`."""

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


graph = StateGraph(Export).add_node(export).add_edge(START, "export").compile()

if __name__ == "__main__":
    # With a key, the server reports its usage.
    for name in [name for name in os.environ if name.startswith("LANG") and name.endswith("_KEY")]:
        del os.environ[name]
    run_server(
        port=int(sys.argv[1]),
        graphs={"export": f"{__file__}:graph"},
        n_jobs_per_worker=200,
        disable_persistence=True,
        allow_blocking=True,  # for the ledger
    )
