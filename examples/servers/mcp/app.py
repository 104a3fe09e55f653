"""An MCP server with one slow tool, over Streamable HTTP with an event store: `app.py PORT`."""

import sys
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.streamable_http import EventCallback, EventMessage, EventStore
from mcp_types import JSONRPCMessage

sys.path.append(str(Path(__file__).parents[1]))
from work import STEPS, work


class MemoryEventStore(EventStore):
    """Every event sent. The SDK ships no store, and resumes no stream without one."""

    def __init__(self) -> None:
        self.events: list[tuple[str, JSONRPCMessage | None]] = []

    async def store_event(self, stream_id: str, message: JSONRPCMessage | None) -> str:
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(
        self, last_event_id: str, send_callback: EventCallback
    ) -> str | None:
        seen = int(last_event_id) if last_event_id.isdecimal() else 0
        if not 0 < seen <= len(self.events):
            return None
        wanted = self.events[seen - 1][0]
        while seen < len(self.events):  # the list may grow while an event is sent
            stream_id, message = self.events[seen]
            seen += 1
            if stream_id == wanted and message is not None:
                await send_callback(EventMessage(message, str(seen)))
        return wanted


server = MCPServer("exports", log_level="WARNING")


@server.tool()
async def export(reference: str, ctx: Context) -> str:
    """Makes a report, slowly."""
    async for step in work(reference):
        await ctx.report_progress(step, STEPS)
    return "exported"


app = server.streamable_http_app(event_store=MemoryEventStore())

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
