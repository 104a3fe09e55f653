"""The JSON that the server sends."""

import json
from collections.abc import Mapping
from http import HTTPStatus

from quart import Response, current_app
from werkzeug.exceptions import HTTPException

from chaoslab_server.jobs.model import Job, JobEvent

encode = json.JSONEncoder(separators=(",", ":")).encode


def event_document(job_id: str, event: JobEvent) -> dict[str, object]:
    """An event. A job's newest one is also its status document."""
    return {"eventId": event.id, "id": job_id, "status": event.status, "progress": event.progress}


def token_document(job: Job) -> dict[str, object]:
    """What to add to an answer that only the job's owner gets."""
    return {} if job.token is None else {"token": job.token}


def accepted_response(job: Job) -> Response:
    return json_response({"jobId": job.id} | token_document(job), 202, location=f"/jobs/{job.id}")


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
    """By RFC 9457."""
    title = HTTPStatus(status).phrase
    return encode({"type": "about:blank", "title": title, "status": status, "detail": detail})


def problem_response(error: HTTPException) -> Response:
    """With the headers that the error calls for, such as Allow."""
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
