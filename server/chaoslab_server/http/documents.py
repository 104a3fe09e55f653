"""The JSON that the server reads and sends, and the cursors in a request."""

import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import TypeVar

import msgspec
import trio
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import from_json
from quart import Response, current_app, request
from werkzeug.exceptions import BadRequest, HTTPException, RequestEntityTooLarge

from chaoslab_server.model import JobEvent

_MOST_MISTAKES_NAMED = 10
# Eighteen digits always fit SQLite's integers.
_CURSOR = re.compile(r"[0-9]{1,18}")

Model = TypeVar("Model", bound=BaseModel)


def encode(document: Mapping[str, object]) -> str:
    return msgspec.json.encode(document).decode()


class StrictModel(BaseModel):
    """A body whose values must have the right JSON type as they are."""

    model_config = ConfigDict(strict=True, frozen=True)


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


def read_cursor(name: str, text: str | None, what: str = "an event ID") -> int | None:
    if text is None:
        return None
    if not _CURSOR.fullmatch(text):
        raise BadRequest(
            f"{name} must be {what}, a whole number from 0 with at most 18 digits, "
            f"not {text[:40]!r}."
        )
    return int(text)


def event_document(job_id: str, event: JobEvent) -> dict[str, object]:
    """An event. A job's newest one is also its status document."""
    return {"eventId": event.id, "id": job_id, "status": event.status, "progress": event.progress}


def empty_response(status: int, headers: dict[str, str]) -> Response:
    response = current_app.response_class(b"", status, headers)
    del response.headers["Content-Length"]
    return response


def json_response(
    document: Mapping[str, object], status: int = 200, *, location: str | None = None
) -> Response:
    headers = {"Cache-Control": "no-store"}
    if location is not None:
        headers["Location"] = location
    return current_app.response_class(
        encode(document), status, headers, content_type="application/json"
    )


def problem_document(status: int, detail: str | None) -> str:
    """An error's body, as RFC 9457 has it."""
    title = HTTPStatus(status).phrase
    return encode({"type": "about:blank", "title": title, "status": status, "detail": detail})


def problem_response(error: HTTPException) -> Response:
    """The answer to an error, with the headers that it calls for, such as Allow."""
    status = error.code or 500
    # A cache may keep a 404 unasked, and a stranger's would then hide a job from its owner.
    headers = dict(error.get_headers()) | {"Cache-Control": "no-store"}
    if "Allow" in headers:
        # Werkzeug lists them in the order of a set, which differs from process to process.
        headers["Allow"] = ", ".join(sorted(headers["Allow"].split(", ")))
    return current_app.response_class(
        problem_document(status, error.description),
        status,
        headers,
        content_type="application/problem+json",
    )
