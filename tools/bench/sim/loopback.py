"""The reference server in a process of its own, sent the requests of a simulated run."""

import multiprocessing
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from multiprocessing.connection import Connection
from urllib.parse import urlsplit
from uuid import uuid4

import trio

from chaoslab.engines.sim.pool import tune_collector
from chaoslab.plan.spec import RunSpec
from chaoslab_clients.api import Submission
from chaoslab_clients.http.messages import Request, Response
from chaoslab_reports.history.events import Event, RequestSeen
from chaoslab_server import Settings, Store, serve


class Server:
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._address: str = urlsplit(pipe.recv()).netloc

    def replay(self, spec: RunSpec, events: Sequence[Event]) -> float:
        """The CPU seconds that the server spent. What the clients spend is not counted."""
        by_device = defaultdict[int, list[RequestSeen]](list)
        for event in events:
            if isinstance(event, RequestSeen):
                by_device[event.device].append(event)
        before = self._cpu_s()
        with ThreadPoolExecutor(len(by_device)) as threads:
            list(threads.map(partial(self._device, spec, time.monotonic()), by_device.values()))
        return self._cpu_s() - before

    def _cpu_s(self) -> float:
        self._pipe.send(None)
        return float(self._pipe.recv())

    def _device(self, spec: RunSpec, began: float, requests: list[RequestSeen]) -> None:
        api, planned = spec.api_of(requests[0].device), spec.scenario.job
        body = {
            "reference": f"d{requests[0].device}",
            "duration": planned.duration.high,
            "fail": False,
            "progressEvents": planned.events_in(planned.duration.high),
        }
        with closing(HTTPConnection(self._address, timeout=30)) as connection:
            for seen in requests:
                time.sleep(max(0.0, began + seen.at - time.monotonic()))
                if seen.method == "POST":
                    submit = api.submit(Submission("", body, {}), str(uuid4()), wait=False)
                    job = api.read_job(_fetch(connection, submit))
                elif seen.path.endswith("/events"):
                    _fetch(connection, api.events(job, None, header_allowed=True))
                else:
                    _fetch(connection, api.status(job))


@contextmanager
def server_alone() -> Iterator[Server]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=trio.run, args=(_serve, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        yield Server(ours)
    finally:
        process.kill()
        process.join()


def _fetch(connection: HTTPConnection, request: Request) -> Response:
    connection.request(request.method, request.target, request.body or None, request.headers)
    answer = connection.getresponse()
    if answer.status not in (200, 202):
        raise RuntimeError(f"The server answered {answer.status} to {request.target}.")
    return Response(request, answer.status, {}, answer.read())


async def _serve(pipe: Connection) -> None:
    """With the advantages that it has in the lab: a store in memory, and a tuned collector."""
    tune_collector()
    settings = Settings(concurrency=sys.maxsize)
    async with trio.open_nursery() as nursery:
        pipe.send(await nursery.start(partial(serve, Store(None), port=0, settings=settings)))
        while True:
            await trio.lowlevel.wait_readable(pipe.fileno())
            pipe.recv()
            pipe.send(time.process_time())
