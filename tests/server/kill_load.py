"""Callers that keep a real server busy, and remember all that it has promised them."""

import json
import time
from collections import Counter
from dataclasses import dataclass, field
from random import Random

import h11
import trio

from server.wire import ANN, BO, OPERATOR, Client, sse_events

CUT_OFF = (OSError, trio.BrokenResourceError, h11.RemoteProtocolError)

# What each kind of job adds to its body, and how it has to end.
_KINDS = {
    "plain": ({}, "completed"),
    "declined": ({"fail": True}, "failed"),
    "second attempt": ({"failAttempts": 1}, "completed"),
    "dead letter": ({"poison": "crash"}, "failed"),
    "external": ({}, "completed"),
}
_WEIGHTS = (8, 1, 1, 1, 3)


@dataclass
class Operation:
    name: str
    kind: str
    body: dict
    caller: dict
    first_life: int
    accepted: dict | None = None
    callbacks: set[str] = field(default_factory=set)  # those that were acknowledged
    events: list[dict] = field(default_factory=list)
    ended: bool = False

    @property
    def url(self) -> str:
        return f"/jobs/{self.accepted['jobId']}"


class Load:
    """Each step is safe to cut off, and nothing that was acknowledged is sent to repair a loss."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self.operations: list[Operation] = []
        self.figures: Counter[str] = Counter()

    def new_operation(self, life: int) -> Operation:
        name = f"operation-{len(self.operations)}"
        [kind] = self._random.choices(list(_KINDS), _WEIGHTS)
        body = {
            "reference": name,
            "duration": self._random.uniform(0, 0.6),
            "progressEvents": self._random.randint(1, 8),
            **({"providerId": name} if kind == "external" else _KINDS[kind][0]),
        }
        self.operations.append(Operation(name, kind, body, self._random.choice((ANN, BO)), life))
        return self.operations[-1]

    async def submit(self, client: Client, operation: Operation) -> None:
        """For the first time, or as a replay that has to give the same job."""
        if operation.kind == "external":
            await self._call_back(client, operation, "processing")  # before its job is known
        key = {"Idempotency-Key": operation.name}
        reply = await client.post(operation.body, operation.caller | OPERATOR | key)
        assert reply.status == 202, operation
        assert operation.accepted in (None, reply.json), operation
        self.figures["keys replayed"] += operation.accepted is not None
        operation.accepted = reply.json

    async def pick_up(self, client: Client, operation: Operation) -> None:
        """After a restart. The job is asked for first, since a replay would make a lost one."""
        if operation.accepted is None:
            self.figures["submits cut off"] += 1
            found = await self._look_up(client, operation)
            self.figures["submits cut off after their commit"] += len(found)
        else:
            status = await client.get(operation.url, operation.caller)
            assert status.status == 200, operation
            assert status.json["eventId"] >= len(operation.events), operation
        await self.submit(client, operation)

    async def follow(self, client: Client, operation: Operation, life: int) -> None:
        # An external job is kept waiting, so that some streams span a kill on any machine.
        if operation.kind == "external" and life > operation.first_life:
            await self._call_back(client, operation, "completed")
        cursor = {"Last-Event-ID": str(len(operation.events))} if operation.events else {}
        http = await client.open(f"{operation.url}/events", operation.caller | cursor)
        self.figures["streams resumed"] += bool(cursor)
        async with http.stream:
            while not operation.ended:
                chunk = await http.chunk()
                assert chunk, f"the stream closed before the end of {operation}"
                for event in _events(chunk):
                    assert event["eventId"] == len(operation.events) + 1, operation
                    operation.events.append(event)
                    operation.ended = event["status"] in ("completed", "failed")

    async def audit(self, client: Client, operation: Operation) -> None:
        """One job, whose log is what its caller pieced together, with one end: the right one."""
        assert await self._look_up(client, operation) == [operation.accepted["jobId"]], operation
        await self.submit(client, operation)
        log = _events((await client.get(f"{operation.url}/events", operation.caller)).body)
        assert log == operation.events, operation
        statuses = [event["status"] for event in log]
        end = _KINDS[operation.kind][1]
        assert statuses == ["queued", *["processing"] * (len(log) - 2), end], operation
        progress = [event["progress"] for event in log[1:-1]]
        assert progress == sorted(set(progress)), operation
        if operation.kind == "external":
            assert progress == [0, 0.5], operation
        elif operation.kind != "dead letter":
            assert len(log) == operation.body["progressEvents"] + 3, operation

    async def _look_up(self, client: Client, operation: Operation) -> list[str]:
        reply = await client.get(f"/jobs?reference={operation.name}", operation.caller)
        return [job["id"] for job in reply.json["jobs"]]

    async def _call_back(self, client: Client, operation: Operation, status: str) -> None:
        if status not in operation.callbacks:
            data = {"providerId": operation.name, "status": status, "progress": 0.5}
            reply = await client.call_back(f"{operation.name}-{status}", time.time(), **data)
            assert reply.status == 204, operation
            operation.callbacks.add(status)
            self.figures["callbacks acknowledged"] += 1


def _events(body: bytes) -> list[dict]:
    return [json.loads(event["data"]) for event in sse_events(body) if "id" in event]
