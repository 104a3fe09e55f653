"""Puts the routes, the runner and the error handlers together as an ASGI app."""

import secrets
import sqlite3
import time
from collections.abc import Callable

from hypercorn.typing import ASGIFramework
from quart import Response
from quart.wrappers.base import BaseRequestWebsocket
from quart_trio import QuartTrio
from werkzeug.exceptions import BadRequest, HTTPException, ServiceUnavailable
from werkzeug.routing import MapAdapter, WebsocketMismatch

from chaoslab_server.documents import problem_response
from chaoslab_server.middleware import Middleware
from chaoslab_server.routes import Routes
from chaoslab_server.runner import Runner
from chaoslab_server.settings import DEFAULT_SETTINGS, Settings
from chaoslab_server.store import Store


def unguessable_id() -> str:
    """Knowing a job's ID is what lets a caller read it: EventSource cannot send credentials."""
    return secrets.token_hex(16)


def create_app(
    store: Store,
    settings: Settings = DEFAULT_SETTINGS,
    *,
    now: Callable[[], float] = time.time,
    new_id: Callable[[], str] = unguessable_id,
) -> ASGIFramework:
    """The API. Jobs run inside its lifespan, which begins by resuming the unfinished ones."""
    app = _App(__name__, static_folder=None)
    app.url_map.merge_slashes = False
    app.config.update(
        MAX_CONTENT_LENGTH=settings.max_body_bytes,
        BODY_TIMEOUT=settings.body_timeout,
        # Quart would cut every stream at 60 s.
        RESPONSE_TIMEOUT=None,
        # Do not wait for jobs at shutdown; the next start resumes them.
        BACKGROUND_TASK_SHUTDOWN_TIMEOUT=None,
    )
    runner = Runner(store)
    Routes(app, store, runner, settings, now, new_id).register()

    @app.before_serving
    async def resume_jobs() -> None:
        for job in store.unfinished_jobs():
            runner.start(app.nursery, job)

    @app.errorhandler(HTTPException)
    async def refuse(error: HTTPException) -> Response:
        if isinstance(error, WebsocketMismatch):
            error = BadRequest("/jobs/{id}/socket takes only WebSockets, and no other route does.")
        return problem_response(error)

    @app.errorhandler(sqlite3.OperationalError)
    async def ask_to_retry(error: sqlite3.OperationalError) -> Response:
        app.logger.error("The job store failed: %s", error)
        return problem_response(ServiceUnavailable("The job store failed.", retry_after=5))

    return Middleware(app)


class _App(QuartTrio):
    def create_url_adapter(self, request: BaseRequestWebsocket | None) -> MapAdapter | None:
        # No route depends on the host, and Quart answers 500 to one that it cannot encode.
        if request is None:
            return None
        return self.url_map.bind(
            "", url_scheme=request.scheme, default_method=request.method, path_info=request.path
        )
