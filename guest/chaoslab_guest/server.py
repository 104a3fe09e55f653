"""The server role: a user's ASGI app on real Uvicorn."""

import asyncio
import logging
import os
import sys
import traceback
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import formatdate
from functools import partial
from typing import Any, NoReturn

import uvicorn
from uvicorn.server import ServerState

from chaoslab_guest import clock, host
from chaoslab_guest.application import load_application
from chaoslab_guest.loop import LAB, VirtualLoop
from chaoslab_guest.ordering import hash_own_classes_by_number
from chaoslab_guest.patching import after_import
from chaoslab_guest.transport import network

_UVICORN_FOLDER = os.path.dirname(uvicorn.__file__) + os.sep  # noqa: PTH120
_AWAITED_WITHIN_S = 1.0


class _State(ServerState):
    """Works out the Date header on demand, where Uvicorn would wake ten times a second."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__()
        self._config = config
        self._second = -1
        self._headers: list[tuple[bytes, bytes]] = []

    @property
    def default_headers(self) -> list[tuple[bytes, bytes]]:
        second = int(clock.unix_time())
        if second != self._second:
            date = formatdate(second, usegmt=True).encode()
            self._second, self._headers = second, [(b"date", date), *self._config.encoded_headers]
        return self._headers

    @default_headers.setter
    def default_headers(self, _: object) -> None:
        pass


def _is_worth_showing(record: logging.LogRecord) -> bool:
    """Drops Uvicorn's own chatter. Apps often borrow its logger, and their lines stay."""
    return record.levelno >= logging.WARNING or not record.pathname.startswith(_UVICORN_FOLDER)


def prepare() -> None:
    """Does what is the same for every app, so that it can be done before a fork."""
    import uvicorn.lifespan.on
    import uvicorn.protocols.http.h11_impl
    import uvicorn.protocols.websockets.wsproto_impl  # noqa: F401

    after_import("sse_starlette.sse", _stop_polling_for_shutdown)
    after_import("gradio.queueing", _poll_as_on_windows)


def main(entry: str) -> NoReturn:
    network()  # refuses connections until the app has started
    # As under `uvicorn`, logging is set up before the app is imported.
    config = uvicorn.Config(
        entry, host=LAB, http="h11", ws="wsproto", interface="asgi3", access_log=False
    )
    loop = VirtualLoop()
    _log_unawaited_failures(loop)
    with _taking_tasks(loop):
        app = load_application(entry)
    hash_own_classes_by_number()
    try:
        loop.run_until_complete(_serve(entry, app, config))
    except SystemExit as error:
        host.stop(f"{entry} called sys.exit({error.code!r}).\n{host.user_traceback(error)}")
    except BaseException as error:
        host.stop(f"{entry} stopped its event loop.\n{host.user_traceback(error)}")
    raise AssertionError("serving never ends")


def _log_unawaited_failures(loop: asyncio.AbstractEventLoop) -> None:
    """Logs the exception of a task that the app holds on to, as asyncio does only once it is freed.

    A job whose task has died would otherwise just never end, with no word on why.
    """
    create_task = loop.create_task

    def create_watched_task(*arguments: Any, **options: Any) -> Any:
        task = create_task(*arguments, **options)
        task.add_done_callback(note_end)
        return task

    def note_end(task: Any) -> None:
        if task._log_traceback:
            loop.call_later(_AWAITED_WITHIN_S, log, weakref.ref(task))

    def log(reference: Any) -> None:
        if (task := reference()) and task._log_traceback:
            heading = f"A task failed {_AWAITED_WITHIN_S:g} s ago, and nothing has awaited it:"
            print(heading, "".join(traceback.format_exception(task.exception())), sep="\n")

    loop.create_task = create_watched_task  # type: ignore[method-assign]


@contextmanager
def _taking_tasks(loop: VirtualLoop) -> Iterator[None]:
    """Lets a module start a task as it is imported, with no loop running.

    Uvicorn imports an app inside its loop or before it, by version and options. So there are apps
    that call `create_task` at that point, and apps that call `asyncio.run`.
    """
    real = asyncio.events.get_running_loop
    asyncio.set_event_loop(loop)
    asyncio.events.get_running_loop = lambda: asyncio._get_running_loop() or loop
    yield
    asyncio.events.get_running_loop = real
    asyncio.set_event_loop(loop)


async def _serve(entry: str, app: Any, config: uvicorn.Config) -> None:
    logging.getLogger("uvicorn.error").addFilter(_is_worth_showing)
    config.app, config.factory = lambda: app, True
    config.load()
    server = uvicorn.Server(config)
    server.server_state = _State(config)
    server.lifespan = config.lifespan_class(config)
    server.lifespan.send = partial(_send_or_stop, entry, server.lifespan.send)
    await server.startup()
    host.guest.send(["ready"])
    await asyncio.get_running_loop().create_future()


async def _send_or_stop(entry: str, send: Any, message: Any) -> None:
    if message["type"] == "lifespan.startup.failed":
        error = sys.exception()  # frameworks report a failure while they handle it
        cause = host.user_traceback(error) if error else message.get("message", "")
        host.stop(f"{entry} failed in its lifespan's startup.\n{cause}")
    await send(message)


def _stop_polling_for_shutdown(sse: Any) -> None:
    """sse-starlette looks twice a second for a graceful shutdown, which never comes here."""

    async def wait_for_good() -> None:
        await asyncio.get_running_loop().create_future()

    for name in ("_poll_for_shutdown", "_shutdown_watcher"):
        if hasattr(sse, name):
            setattr(sse, name, wait_for_good)


def _poll_as_on_windows(queueing: Any) -> None:
    """Gradio looks at its empty queue each millisecond, but on Windows only every 50."""
    original = queueing.Queue.__init__

    def init(queue: Any, *args: Any, **options: Any) -> None:
        original(queue, *args, **options)
        queue.sleep_when_free, queue.progress_update_sleep_when_free = 0.05, 0.1

    queueing.Queue.__init__ = init
