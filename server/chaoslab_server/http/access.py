"""Who is calling, and what they may do and see."""

import hmac
from dataclasses import dataclass

from quart.wrappers.base import BaseRequestWebsocket
from werkzeug.exceptions import NotFound

from chaoslab_server.http.accounts import Account, authorization_header, unauthorized
from chaoslab_server.http.inputs import digest
from chaoslab_server.http.origins import is_loopback
from chaoslab_server.jobs.model import Job
from chaoslab_server.settings import Settings
from chaoslab_server.store.store import Store

_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP")


@dataclass(frozen=True, slots=True)
class Submitter:
    owner: str | None
    # Whether `owner` outlasts a change of credential, so that another owner is another caller.
    stable: bool
    # Whether the request carries the operator's token.
    trusted: bool


@dataclass(frozen=True)
class Access:
    store: Store
    settings: Settings
    account: Account

    def caller(self, request: BaseRequestWebsocket) -> str | None:
        """A hash, since by default the account's name is a credential."""
        if not (name := self.account(request.headers)):
            return None
        owner = digest(name)
        if self.account is authorization_header and name != request.headers["Authorization"]:
            # Formats 2 and 3 hashed the header as it was spelled. Only its sender can migrate that.
            self.store.rename_owner(digest(request.headers["Authorization"]), owner)
        return owner

    def known_caller(self, request: BaseRequestWebsocket) -> str:
        if (caller := self.caller(request)) is None:
            raise unauthorized(
                "This lists only your own jobs. Send the Authorization that submitted them."
            )
        return caller

    def submitter(self, request: BaseRequestWebsocket) -> Submitter:
        """One who may have work done."""
        owner = self.caller(request)
        if owner is None and not self._may_be_anonymous(request):
            raise unauthorized(
                "Starting a job here needs Authorization, and this request has none. Send it, or "
                "serve with --allow-anonymous if callers without it may share their keys and jobs."
            )
        stable = owner is not None and self.account is not authorization_header
        sent = request.headers.get("Operator-Token", "")
        return Submitter(owner, stable, trusted=_matches(sent, self.settings.operator_token))

    def job(self, job_id: str, request: BaseRequestWebsocket, *, by_token: bool = True) -> Job:
        """Someone else's job is answered just as one that does not exist."""
        job = self.store.job(job_id)
        token = request.args.get("token", "") if by_token else ""
        if job is not None and (job.owner is None or _matches(token, job.token)):
            return job
        # Also asked for an unknown job: if `account` refuses, that must not tell the two apart.
        caller = self.caller(request)
        if job is not None and job.owner != caller:
            job = self.store.job(job_id)  # asking may have migrated its owner
        if job is not None and job.owner == caller:
            return job
        raise NotFound(
            "No job has this ID, or it is not yours. Use the jobId that POST /jobs answered with, "
            f"and the Authorization that you sent then{' or ?token=' if by_token else ''}."
        )

    def _may_be_anonymous(self, request: BaseRequestWebsocket) -> bool:
        if self.settings.allow_anonymous is not None:
            return self.settings.allow_anonymous
        # Behind a proxy on this machine, everyone seems to come from loopback.
        if any(name in request.headers for name in _PROXY_HEADERS):
            return False
        peer = request.scope.get("client")
        return peer is not None and is_loopback(peer[0])


def _matches(sent: str, secret: str | None) -> bool:
    return secret is not None and hmac.compare_digest(sent.encode(), secret.encode())
