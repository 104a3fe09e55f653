"""Who is calling, and what they may do and see: accounts, JWTs, job tokens and the operator's."""

import base64
import hashlib
import hmac
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from quart.wrappers.base import BaseRequestWebsocket
from werkzeug.datastructures import Headers, WWWAuthenticate
from werkzeug.exceptions import NotFound, Unauthorized

from chaoslab_server.http.origins import is_loopback
from chaoslab_server.model import Job
from chaoslab_server.settings import Settings
from chaoslab_server.store.store import Store

# Names the caller's account from a request's headers, or gives None for nobody.
Account = Callable[[Headers], str | None]

MIN_JWT_SECRET_BYTES = 32

# What a template makes of a token that is missing. All who sent it would share one account.
_MISSING = r"""["(<]?(?:undefined|null|nil|none)[")>]?|""|\[object \w+\]|\$?\{+\w+\}+"""
_NO_TOKEN = re.compile(
    rf"bearer|basic|token|jwt|api-?key|(?:[^ \t]+[ \t]+)?(?:{_MISSING})", re.IGNORECASE
)
_NO_LOGIN = re.compile(rf"(?:{_MISSING})?(?::(?:{_MISSING})?)?", re.IGNORECASE)
_SCHEME_AND_CREDENTIAL = re.compile(r"([^ \t]+)[ \t]+(.+)")
# For the difference between the issuer's clock and ours.
_JWT_LEEWAY_SECONDS = 30
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP")


@dataclass(frozen=True, slots=True)
class Submitter:
    """A caller who may have work done."""

    owner: str | None
    # Whether `owner` outlasts a change of credential, so that another owner is another caller.
    stable: bool
    # Whether the request carries the operator's token.
    trusted: bool


@dataclass(frozen=True)
class Access:
    """Decides whose a request is, and refuses what is not theirs to ask."""

    store: Store
    settings: Settings
    account: Account

    def owner(self, request: BaseRequestWebsocket) -> str | None:
        """The caller's account, hashed, since by default its name is a credential."""
        if not (name := self.account(request.headers)):
            return None
        owner = digest(name)
        if self.account is authorization_header and name != request.headers["Authorization"]:
            # Formats 2 and 3 hashed the header as it was spelled. Only its sender can migrate that.
            self.store.rename_owner(digest(request.headers["Authorization"]), owner)
        return owner

    def required_owner(self, request: BaseRequestWebsocket) -> str:
        if (caller := self.owner(request)) is None:
            raise _unauthorized(
                "This lists only your own jobs. Send the Authorization that submitted them."
            )
        return caller

    def submitter(self, request: BaseRequestWebsocket) -> Submitter:
        owner = self.owner(request)
        if owner is None and not self._may_be_anonymous(request):
            raise _unauthorized(
                "Starting a job here needs Authorization, and this request has none. Send it, or "
                "serve with --allow-anonymous if callers without it may share their keys and jobs."
            )
        stable = owner is not None and self.account is not authorization_header
        sent = request.headers.get("Operator-Token", "")
        return Submitter(owner, stable, trusted=_matches(sent, self.settings.operator_token))

    def job(self, job_id: str, request: BaseRequestWebsocket, *, by_token: bool = True) -> Job:
        """The caller's job. Someone else's is answered just as one that does not exist."""
        job = self.store.job(job_id)
        if job is not None and job.owner is None:
            return job
        if job is not None and by_token and _matches(request.args.get("token", ""), job.token):
            return job
        # Also asked for an unknown job: if `account` refuses, that must not tell the two apart.
        caller = self.owner(request)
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


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _unauthorized(detail: str) -> Unauthorized:
    return Unauthorized(detail, www_authenticate=WWWAuthenticate("Bearer"))


def authorization_header(headers: Headers) -> str | None:
    """The default account: the credential itself, unchecked. HTTP ignores a scheme's case."""
    header = headers.get("Authorization", "")
    if _NO_TOKEN.fullmatch(header) or _is_empty_login(header):
        raise _unauthorized(f"Authorization is {header!r}, which holds no token. Sign in first.")
    if parts := _SCHEME_AND_CREDENTIAL.fullmatch(header):
        return f"{parts[1].capitalize()} {parts[2]}"
    return header or None


def _is_empty_login(header: str) -> bool:
    """Whether it is Basic credentials with neither a user nor a password."""
    if not header.lower().startswith("basic "):
        return False
    try:
        login = base64.b64decode(header[len("basic ") :].strip(), validate=True)
    except ValueError:
        return False
    return bool(_NO_LOGIN.fullmatch(login.decode("latin-1")))


def jwt_subject(key: str, audience: str | None = None) -> Account:
    """Name accounts by the issuer and subject of a verified JWT, which outlast any one token.

    `key` is the issuer's public key in PEM, or the secret shared with it. Raises ValueError if it
    is neither, with a message that never quotes it.
    """
    import jwt  # here, since it would slow the start of every server

    verifier, algorithms = _read_jwt_key(key)

    def account(headers: Headers) -> str | None:
        if (credential := authorization_header(headers)) is None:
            return None
        try:
            claims = jwt.decode(
                credential.removeprefix("Bearer "),
                verifier,
                algorithms,
                {"require": ["sub"]},
                audience=audience,
                leeway=_JWT_LEEWAY_SECONDS,
            )
        except jwt.PyJWTError as error:
            raise _unauthorized(
                f"Authorization must be Bearer and a valid JWT: {error}. Get a new token."
            ) from None
        if not claims["sub"]:
            raise _unauthorized("The JWT's sub must name an account, and is empty.")
        return json.dumps([claims.get("iss"), claims["sub"]])

    return account


def _read_jwt_key(key: str) -> tuple[Any, list[str]]:
    """The key and its algorithms. A token that could choose one would sign with the public key."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    if "-----BEGIN" not in key and not key.lstrip().startswith(("{", "ssh-", "ecdsa-")):
        if (size := len(key.encode())) < MIN_JWT_SECRET_BYTES:
            raise ValueError(
                f"A JWT secret must have at least {MIN_JWT_SECRET_BYTES} bytes, not {size}"
            )
        return key, ["HS256", "HS384", "HS512"]
    try:
        public = load_pem_public_key(key.encode())
    except (ValueError, UnsupportedAlgorithm):
        public = None
    match public:
        case rsa.RSAPublicKey():
            return public, ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]
        case ec.EllipticCurvePublicKey():
            return public, ["ES256", "ES384", "ES512"]
        case ed25519.Ed25519PublicKey():
            return public, ["EdDSA"]
    raise ValueError(
        "A JWT key must be an RSA, EC or Ed25519 key in PEM that begins BEGIN PUBLIC KEY, "
        "and this one is not"
    )
