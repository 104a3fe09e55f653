"""An A2A agent with one slow task, over JSON-RPC: `app.py PORT`."""

import os
import sys
from pathlib import Path

os.environ["OTEL_INSTRUMENTATION_A2A_SDK_ENABLED"] = "false"
sys.path.append(str(Path(__file__).parents[1]))

import uvicorn
from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard
from starlette.applications import Starlette
from work import work


class Exporter(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        async for step in work(context.get_user_input()):
            await updater.start_work(updater.new_agent_message([new_text_part(f"step {step}")]))
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def create_app(port: int = 80) -> Starlette:
    card = AgentCard(
        name="exports",
        description="Makes reports, slowly",
        version="1",
        capabilities={"streaming": True},
        supported_interfaces=[
            {
                "url": f"http://127.0.0.1:{port}/",
                "protocol_binding": "JSONRPC",
                "protocol_version": "1.0",
            }
        ],
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[{"id": "export", "name": "Export", "description": "A report", "tags": ["report"]}],
    )
    handler = DefaultRequestHandler(Exporter(), InMemoryTaskStore(), card)
    return Starlette(routes=create_jsonrpc_routes(handler, "/"))


if __name__ == "__main__":
    port = int(sys.argv[1])
    uvicorn.run(create_app(port), host="127.0.0.1", port=port, log_level="warning")
