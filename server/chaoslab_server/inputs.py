"""Reads what a caller sent: the body, the idempotency key, the credential and cursors."""

import hashlib
import json
import re
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json
from werkzeug.datastructures import Headers
from werkzeug.exceptions import BadRequest

MAX_DURATION = 7 * 86400
MAX_PROGRESS_EVENTS = 10_000
MAX_KEY_LENGTH = 255

# Eighteen digits always fit SQLite's integers.
_CURSOR = re.compile(r"[0-9]{1,18}")
# A string as RFC 8941 writes it, which is how the IETF draft sends the key.
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')


class JobOptions(BaseModel):
    """The keys of the body that the demonstration job reads. The rest is the caller's own."""

    model_config = ConfigDict(strict=True, frozen=True)

    duration: float = Field(default=5, ge=0, le=MAX_DURATION)
    reference: str | None = None
    fail: bool = False
    progress_events: int = Field(default=10, ge=0, le=MAX_PROGRESS_EVENTS, alias="progressEvents")


@dataclass(frozen=True, slots=True)
class Submission:
    options: JobOptions
    key: str | None
    credential_hash: str
    body_hash: str


def read_submission(headers: Headers, body: bytes) -> Submission:
    try:
        document = from_json(body, allow_inf_nan=False)
        # Spacing and key order make no difference. This also refuses 1e999, read as infinity.
        canonical = json.dumps(document, sort_keys=True, allow_nan=False)
    except ValueError as error:
        raise BadRequest(f"The body must be a JSON object in UTF-8: {error}.") from None
    if not isinstance(document, dict):
        raise BadRequest('The body must be a JSON object, such as {} or {"duration": 5}.')
    try:
        options = JobOptions.model_validate(document)
    except ValidationError as error:
        mistakes = (f"{mistake['loc'][0]}: {mistake['msg']}." for mistake in error.errors())
        raise BadRequest(" ".join(mistakes)) from None
    return Submission(
        options,
        key=_read_key(headers),
        credential_hash=_hash(headers.get("Authorization", "")),
        body_hash=_hash(canonical),
    )


def read_cursor(name: str, text: str | None) -> int | None:
    if text is None:
        return None
    if not _CURSOR.fullmatch(text):
        raise BadRequest(
            f"{name} must be an event ID, a whole number from 0 with at most 18 digits, "
            f"not {text[:40]!r}."
        )
    return int(text)


def _read_key(headers: Headers) -> str | None:
    values = headers.getlist("Idempotency-Key")
    if not values:
        return None
    if len(values) > 1:
        raise BadRequest(f"Send one Idempotency-Key header, not {len(values)}.")
    key = values[0]
    if quoted := _QUOTED.fullmatch(key):
        key = re.sub(r"\\(.)", r"\1", quoted[1])
    if not 1 <= len(key) <= MAX_KEY_LENGTH:
        raise BadRequest(
            f"Idempotency-Key must have 1 to {MAX_KEY_LENGTH} characters, not {len(key)}."
        )
    return key


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
