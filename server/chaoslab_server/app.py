"""Puts the routes, the workers and the error handlers together as an ASGI app."""

import contextvars
import math
import secrets
import sqlite3
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NoReturn

from hypercorn.typing import ASGIFramework
from quart import Quart, Response
from quart.routing import QuartRule
from quart.sessions import NullSession, SessionInterface
from quart.wrappers.base import BaseRequestWebsocket
from quart_trio import QuartTrio
from quart_trio.wrappers import TrioRequest
from werkzeug.exceptions import BadRequest, HTTPException, ServiceUnavailable
from werkzeug.routing import MapAdapter, WebsocketMismatch

from chaoslab_server.default_backend import POOL
from chaoslab_server.http.access import Access, Account, authorization_header
from chaoslab_server.http.documents import problem_response
from chaoslab_server.http.middleware import HttpConnection, with_clean_ends
from chaoslab_server.http.origins import admit_origins
from chaoslab_server.http.routes.demo import add_demo_routes
from chaoslab_server.http.routes.jobs import add_job_routes
from chaoslab_server.http.routes.messages import add_message_routes
from chaoslab_server.http.routes.webhooks import add_outbox_routes, add_webhook_route
from chaoslab_server.http.submit import Dispatcher
from chaoslab_server.jobs.event_log import EventLog
from chaoslab_server.jobs.runners import (
    EmbeddedPool,
    ExternalJobs,
    Fulfil,
    JobOutbox,
    JobRunner,
    SagaFor,
    saga_for,
)
from chaoslab_server.ledger import Ledger, no_ledger
from chaoslab_server.settings import DEFAULT_SETTINGS, Settings
from chaoslab_server.store.database import StoreError
from chaoslab_server.store.store import Store
from chaoslab_server.timers import TRIO_TIMERS, Timers


def unguessable_id() -> str:
    """A new job ID or token. Knowing a token, or an ownerless job's ID, opens the job."""
    return secrets.token_hex(16)


def create_app(
    store: Store,
    settings: Settings = DEFAULT_SETTINGS,
    *,
    now: Callable[[], float] = time.time,
    new_id: Callable[[], str] = unguessable_id,
    fulfil: Fulfil | None = None,
    account: Account = authorization_header,
    ledger: Ledger = no_ledger,
    saga_for: SagaFor = saga_for,
    loopback_only: bool = False,
    timers: Timers = TRIO_TIMERS,
) -> ASGIFramework:
    """Make the API. Jobs run inside its lifespan, which begins by resuming the unfinished ones.

    `fulfil` is the slow work that a provider's end callback calls for. `account` names the
    caller from a request's headers, or gives None for nobody. `ledger` gets the side effects of
    the pool's jobs, and `saga_for` turns a job into steps. `loopback_only` says that the app
    listens on no other address.
    """
    _require_backend_of_unfinished_jobs(store, settings.backend)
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

    def spawn(task: Callable[[], Awaitable[None]]) -> None:
        # An empty context, or the task would keep the request that made it in memory.
        contextvars.Context().run(lambda: app.nursery.start_soon(task, name="background"))

    admit_origins(app, settings.allowed_origins, loopback_only=loopback_only)
    log = EventLog(store, now, settings.batch_size, timers)
    access = Access(store, settings, account)
    # The pool is always there, to finish the jobs that it had before a change of back end.
    pool = EmbeddedPool(store, log, settings, now, spawn, saga_for, ledger, timers)
    backends: dict[str, JobRunner] = {POOL: pool}
    if settings.worker_secret is not None:
        backends[settings.backend] = outbox = JobOutbox(store, settings, saga_for)
        add_outbox_routes(app, outbox, settings.worker_secret, now)
    external = ExternalJobs(store, log, settings, fulfil, spawn)
    dispatcher = Dispatcher(store, settings, now, new_id, backends, external)
    add_job_routes(app, log, settings, access, dispatcher)
    add_message_routes(app, log, settings, access)
    add_webhook_route(app, log, settings, now, external)
    add_demo_routes(app)

    @app.before_serving
    async def resume_jobs() -> None:
        for job in store.unfinished_jobs():
            dispatcher.hand_over(job)
        spawn(partial(store.expiry.run, settings.event_lifetime, now))
        if settings.provider_timeout < math.inf:
            spawn(partial(external.time_out_silent_jobs, now))

    @app.errorhandler(HTTPException)
    async def refuse(error: HTTPException) -> Response:
        if isinstance(error, WebsocketMismatch):
            error = BadRequest(
                "/jobs/{id}/socket and /channel take only WebSockets, and no other route does."
            )
        return problem_response(error)

    @app.errorhandler(sqlite3.OperationalError)
    async def ask_to_retry(error: sqlite3.OperationalError) -> Response:
        app.logger.error("The job store failed: %s", error)
        return problem_response(ServiceUnavailable("The job store failed.", retry_after=5))

    return with_clean_ends(app)


def _require_backend_of_unfinished_jobs(store: Store, backend: str) -> None:
    for job in store.outbox(after=0, limit=1).values():
        if job.backend != backend:
            raise StoreError(
                f"The database has unfinished jobs on {job.backend}, such as {job.id}, and "
                f"{backend} would start them a second time. Serve it with --workers {job.backend} "
                "until they have ended, or name another file."
            )


class _Rule(QuartRule):
    """A route that is only ever matched. Compiling its URL builders took most of `create_app`."""

    def _compile_builder(self, append_unknown: bool = True) -> Callable[..., NoReturn]:
        def refuse(*values: object, **named: object) -> NoReturn:
            raise NotImplementedError("For url_for, take url_rule_class out of the app.")

        return refuse


class _Request(TrioRequest):
    @property
    def blueprints(self) -> list[str]:
        return []  # there are none, and Quart works that out anew for each kind of hook


class _NoSessions(SessionInterface):
    _none = NullSession()

    async def open_session(self, app: Quart, request: BaseRequestWebsocket) -> NullSession:
        return self._none


class _App(QuartTrio):
    session_interface = _NoSessions()  # type: ignore[assignment]
    request_class = _Request
    asgi_http_class = HttpConnection
    url_rule_class = _Rule  # type: ignore[assignment]

    def create_url_adapter(self, request: BaseRequestWebsocket | None) -> MapAdapter | None:
        # No route depends on the host, and Quart answers 500 to one that it cannot encode.
        if request is None:
            return None
        return self.url_map.bind(
            "", url_scheme=request.scheme, default_method=request.method, path_info=request.path
        )
