"""Signs and verifies webhooks, as Standard Webhooks lays down.

The library signs. Its own `verify` reads the wall clock, so the comparing is done here.
"""

import base64
import hmac
import re
from datetime import UTC, datetime, timedelta
from random import Random, SystemRandom

from standardwebhooks import Webhook
from werkzeug.datastructures import Headers
from werkzeug.exceptions import BadRequest, Unauthorized

TOLERANCE_SECONDS = 300
MIN_SECRET_BYTES = 24

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECRET = re.compile(r"whsec_((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2,3})?)={0,2}")
_ID = re.compile(r"[!-~]{1,255}")
_TIMESTAMP = re.compile(r"-?[0-9]{1,18}")


def new_secret(random: Random | None = None) -> str:
    """A webhook secret, from the system's randomness unless a simulation gives its own."""
    return "whsec_" + base64.b64encode((random or SystemRandom()).randbytes(32)).decode()


def check_secret(secret: str) -> None:
    """Raise ValueError unless it is a usable secret. The message never quotes it."""
    if not (match := _SECRET.fullmatch(secret)):
        raise ValueError("A webhook secret must be whsec_ followed by base64, and this one is not")
    if (size := len(base64.b64decode(match[1] + "=="))) < MIN_SECRET_BYTES:
        raise ValueError(
            f"A webhook secret must hold at least {MIN_SECRET_BYTES} bytes, and this one has {size}"
        )


def sign_webhook(secret: str, webhook_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    """The three headers that a provider sends with `body`."""
    signature = Webhook(secret).sign(webhook_id, _EPOCH + timedelta(seconds=timestamp), body)
    return {
        "webhook-id": webhook_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": signature,
    }


def verify_webhook(secret: str, headers: Headers, body: bytes, now: float) -> str:
    """The ID of a genuine, recent webhook."""
    webhook_id, timestamp = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
    signatures = " ".join(headers.getlist("webhook-signature")).split()
    if not (_ID.fullmatch(webhook_id) and _TIMESTAMP.fullmatch(timestamp) and signatures):
        raise BadRequest(
            "Send the headers webhook-id (1 to 255 visible ASCII characters), webhook-timestamp "
            "(whole seconds since 1970) and webhook-signature, as Standard Webhooks has them."
        )
    if (distance := abs(int(timestamp) - now)) > TOLERANCE_SECONDS:
        raise Unauthorized(
            f"webhook-timestamp must be within {TOLERANCE_SECONDS} s of the server's clock, and "
            f"is {distance:.0f} s off. Sign each delivery afresh, and check both clocks."
        )
    expected = sign_webhook(secret, webhook_id, int(timestamp), body)["webhook-signature"].encode()
    if not any(hmac.compare_digest(expected, signature.encode()) for signature in signatures):
        raise Unauthorized(
            "No v1 signature in webhook-signature matches. Check the secret, and that the body "
            "is sent byte for byte as it was signed."
        )
    return webhook_id
