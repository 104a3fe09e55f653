"""Reads what a caller sent: bodies, the idempotency key and cursors."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import TypeVar

import trio
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json
from quart import request
from werkzeug.datastructures import Headers
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge

from chaoslab_server.jobs.model import Poison, StepName

MAX_DURATION = 7 * 86400
MAX_PROGRESS_EVENTS = 10_000
MAX_FAIL_ATTEMPTS = 1_000_000
MAX_KEY_LENGTH = 255
_MOST_MISTAKES_NAMED = 10

# Eighteen digits always fit SQLite's integers.
_CURSOR = re.compile(r"[0-9]{1,18}")
# A string as RFC 8941 writes it, which is how the IETF draft sends the key.
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')

Model = TypeVar("Model", bound=BaseModel)


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)


class JobOptions(Strict):
    """The keys of the body that the demonstration job reads. The rest is the caller's own."""

    duration: float = Field(default=5, ge=0, le=MAX_DURATION)
    reference: str | None = None
    fail: bool = False
    progress_events: int = Field(default=10, ge=0, le=MAX_PROGRESS_EVENTS, alias="progressEvents")
    poison: Poison | None = None
    fail_attempts: int = Field(default=0, ge=0, le=MAX_FAIL_ATTEMPTS, alias="failAttempts")
    external: bool | None = None
    provider_id: str | None = Field(default=None, min_length=1, max_length=255, alias="providerId")
    multi_step: bool = Field(default=False, alias="multiStep")
    fail_step: StepName | None = Field(default=None, alias="failStep")


@dataclass(frozen=True, slots=True)
class Submission:
    options: JobOptions
    key: str | None
    body_hash: str


async def read_body() -> bytes:
    try:
        body = await request.get_data(cache=False, as_text=False, parse_form_data=False)
    except RequestEntityTooLarge:
        limit = request.max_content_length
        raise RequestEntityTooLarge(f"The body may have at most {limit} bytes.") from None
    # The last chance to stop: a server that is going down must not take anything on.
    await trio.lowlevel.checkpoint_if_cancelled()
    return body


def read_object(text: bytes | str, example: str) -> dict[str, object]:
    try:
        document = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise BadRequest(f"The body must be a JSON object in UTF-8: {error}.") from None
    if not isinstance(document, dict):
        raise BadRequest(f"The body must be a JSON object, such as {example}.")
    return document


def read_model(model: type[Model], document: dict[str, object]) -> Model:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        mistakes = (
            f"{'.'.join(map(str, mistake['loc']))}: {mistake['msg']}."
            for mistake in error.errors()[:_MOST_MISTAKES_NAMED]
        )
        raise BadRequest(" ".join(mistakes)) from None


def read_submission(headers: Headers, body: bytes) -> Submission:
    document = read_object(body, '{} or {"duration": 5}')
    try:
        # Spacing and key order make no difference. This also refuses 1e999, read as infinity.
        canonical = json.dumps(document, sort_keys=True, allow_nan=False)
    except ValueError as error:
        raise BadRequest(f"The body must be a JSON object in UTF-8: {error}.") from None
    options = read_model(JobOptions, document)
    if options.external is False and options.provider_id is not None:
        raise BadRequest('providerId makes a job external. Send it or "external": false, not both.')
    if options.multi_step and (options.external or options.provider_id):
        raise BadRequest("A provider does an external job its own way. Leave out multiStep.")
    if options.fail_step and not options.multi_step:
        raise BadRequest('failStep names one of many steps. Send "multiStep": true with it.')
    return Submission(options, _read_key(headers), digest(canonical))


def read_cursor(name: str, text: str | None, what: str = "an event ID") -> int | None:
    if text is None:
        return None
    if not _CURSOR.fullmatch(text):
        raise BadRequest(
            f"{name} must be {what}, a whole number from 0 with at most 18 digits, "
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


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
