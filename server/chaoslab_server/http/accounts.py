"""Ways to name a caller's account from a request's headers."""

import base64
import json
import re
from collections.abc import Callable
from typing import Any

from werkzeug.datastructures import Headers, WWWAuthenticate
from werkzeug.exceptions import Unauthorized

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


def unauthorized(detail: str) -> Unauthorized:
    return Unauthorized(detail, www_authenticate=WWWAuthenticate("Bearer"))


def authorization_header(headers: Headers) -> str | None:
    """The credential itself, unchecked, in one spelling: HTTP ignores a scheme's case."""
    header = headers.get("Authorization", "")
    if _NO_TOKEN.fullmatch(header) or _is_empty_login(header):
        raise unauthorized(f"Authorization is {header!r}, which holds no token. Sign in first.")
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
    """The issuer and subject of a verified bearer JWT, which outlast any one token.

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
            raise unauthorized(
                f"Authorization must be Bearer and a valid JWT: {error}. Get a new token."
            ) from None
        if not claims["sub"]:
            raise unauthorized("The JWT's sub must name an account, and is empty.")
        return json.dumps([claims.get("iss"), claims["sub"]])

    return account


def _read_jwt_key(key: str) -> tuple[Any, list[str]]:
    """The key decides the algorithms. A token that could choose would sign with the public key."""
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
