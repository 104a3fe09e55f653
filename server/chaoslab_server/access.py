"""Who is calling, and which jobs they may see."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass

from quart.wrappers.base import BaseRequestWebsocket
from werkzeug.datastructures import Headers, WWWAuthenticate
from werkzeug.exceptions import NotFound, Unauthorized

from chaoslab_server.inputs import digest
from chaoslab_server.jobs import Job
from chaoslab_server.store import Store

Account = Callable[[Headers], str | None]


def authorization_header(headers: Headers) -> str | None:
    return headers.get("Authorization")


@dataclass(frozen=True)
class Access:
    store: Store
    account: Account

    def caller(self, request: BaseRequestWebsocket) -> str | None:
        """A hash, since by default the account's name is a credential."""
        name = self.account(request.headers)
        return digest(name) if name else None

    def known_caller(self, request: BaseRequestWebsocket) -> str:
        if (caller := self.caller(request)) is None:
            raise Unauthorized(
                "This lists only your own jobs. Send the Authorization that submitted them.",
                www_authenticate=WWWAuthenticate("Bearer"),
            )
        return caller

    def job(self, job_id: str, request: BaseRequestWebsocket, *, by_token: bool = True) -> Job:
        """Someone else's job is answered just as one that does not exist."""
        job = self.store.job(job_id)
        if job is not None and (job.owner is None or (by_token and _has_token(request, job))):
            return job
        # Also asked for an unknown job: if `account` refuses, that must not tell the two apart.
        caller = self.caller(request)
        if job is not None and job.owner == caller:
            return job
        raise NotFound(
            "No job has this ID, or it is not yours. Use the jobId that POST /jobs answered with, "
            f"and the Authorization that you sent then{' or ?token=' if by_token else ''}."
        )


def _has_token(request: BaseRequestWebsocket, job: Job) -> bool:
    sent = request.args.get("token", "")
    return job.token is not None and hmac.compare_digest(sent.encode(), job.token.encode())
