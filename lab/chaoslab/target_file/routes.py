"""Turns the tables of a target file into its routes, with their defaults and cross-checks."""

import mimetypes
from dataclasses import replace
from pathlib import Path
from typing import Any

from chaoslab.config.errors import ConfigError, listed, located, shorten, show
from chaoslab.target_file.model import (
    TABLES,
    ExecutionsLog,
    ExecutionsRoute,
    JobRoute,
    SetupStep,
    SubmitRoute,
    Upload,
)
from chaoslab.target_file.selector import EVENT_ID, EVENT_NAME, Selector
from chaoslab.target_file.template import slots
from chaoslab_clients.api import Route

Toml = dict[str, Any]

_MOST_UPLOAD_BYTES = 512 << 10
_LOG_KEYS = ("file", "started", "succeeded", "failed")


def read_setup(tables: Toml) -> tuple[SetupStep, ...]:
    steps: list[SetupStep] = []
    to_come = {name for table in tables["setup"] for name in table.get("capture", ())}
    for number, table in enumerate(tables["setup"], 1):
        with located(f"[[setup]] number {number}"):
            _require(table, "path")
            step = SetupStep(**_as_request(table))
            if early := to_come.intersection(slots([step.path, step.body])):
                raise ConfigError(f"it uses {{{min(early)}}}, which no earlier step captures")
        to_come -= step.capture.keys()
        steps.append(step)
    return tuple(steps)


def read_submit(tables: Toml, folder: Path) -> SubmitRoute:
    if "submit" not in tables:
        raise ConfigError("the table [submit] is missing")
    table = dict(tables["submit"])
    with located("[submit]"):
        _require(table, "path")
        if "job_id" not in table and "url" in tables.get("status", {}):
            table["job_id"] = tables["status"]["url"]
        if not table.get("stream"):
            _require(table, "job_id")
            if Selector(EVENT_ID) in (table["job_id"], *table.get("capture", {}).values()):
                raise ConfigError(f'"{EVENT_ID}" needs `stream = true`')
        elif "events" not in tables:
            raise ConfigError("with `stream = true`, it needs [events] to describe the stream")
        if table.setdefault("method", "POST") == "GET":
            raise ConfigError('`method`: expected "POST", "PUT" or "PATCH", since it makes a job')
        table = _as_request(table)
        with located("`files`"):
            table["files"] = _read_files(table.get("files", {}), folder)
        keyed = {name: text for name, text in tables.get("headers", {}).items() if "{key}" in text}
        table["headers"] = keyed | table.get("headers", {})
        placed = "key" in slots([table["path"], table["headers"], table.get("body")])
        wanted = table.pop("idempotency_key", True)
        if placed and not wanted:
            raise ConfigError("it has {key}, and also `idempotency_key = false`; remove one")
        if wanted and not placed:
            table["headers"] = {"Idempotency-Key": "{key}", **table["headers"]}
    return SubmitRoute(**table)


def read_routes(tables: Toml, submit: SubmitRoute) -> dict[Route, JobRoute]:
    status, routes = tables.get("status", {}), {}
    for route, name in TABLES.items():
        if name in tables:
            table = {key: status[key] for key in ("state", "succeeded", "failed") if key in status}
            if route == "events" and tables[name].get("format", "sse") == "sse":
                table |= {"state": Selector(EVENT_NAME), "cursor": Selector(EVENT_ID)}
            elif tables[name].get("ends_by_closing"):
                table.setdefault("state", Selector(EVENT_NAME))
            with located(f"[{name}]"):
                routes[route] = _read_route(table | tables[name], route, submit, tables)
    if not routes:
        raise ConfigError(
            "the table [status] is missing. An API without one needs [events], [long_poll] or "
            "[websocket]"
        )
    return routes


def read_executions(tables: Toml, folder: Path) -> ExecutionsRoute | ExecutionsLog | None:
    if "executions" not in tables:
        return None
    table = tables["executions"]
    is_named = "operation" in slots([tables["submit"], tables.get("headers")])
    with located("[executions]"):
        if not table.keys() & _LOG_KEYS:
            _require(table, "path", "count")
            if not (is_named and "operation" in slots(table)):
                raise ConfigError(
                    "its path and [submit] both need {operation}, to name what is counted"
                )
            return ExecutionsRoute(**_as_request(table))
        if of_route := table.keys() - _LOG_KEYS:
            raise ConfigError(f"it is a log or a route: `{min(of_route)}` does not go with `file`")
        _require(table, "file")
        if table.keys() & {"succeeded", "failed"}:
            _require(table, "started", "succeeded")
        if len({table[key] for key in table.keys() - {"file"}}) < len(table) - 1:
            raise ConfigError("`started`, `succeeded` and `failed` must differ")
        if not is_named:
            raise ConfigError("[submit] needs {operation}, for the server to write to its log")
        if "app" in tables and (Path(table["file"]).anchor or ".." in Path(table["file"]).parts):
            raise ConfigError(
                "with `app`, `file` must be inside the app's working folder, which is new for each "
                'run: have the app write to a relative path, such as "work.log"'
            )
        file = Path(table["file"]) if "app" in tables else folder / table["file"]
        return ExecutionsLog(**table | {"file": file})


def _read_route(table: Toml, route: Route, submit: SubmitRoute, tables: Toml) -> JobRoute:
    _require(table, "state", *([] if table.get("ends_by_closing") else ["succeeded"]))
    of_submit = route == "events" and submit.stream
    given = table.keys() & {"path", "url"}
    if len(given) == 2 or not (given or of_submit):
        raise ConfigError("it needs either `path`, or `url` to select one from the submit's answer")
    if "query" in table and "url" not in table:
        raise ConfigError("`query` goes with `url`; with `path`, write the query in the path")
    if "append" in table and "url" not in table:
        raise ConfigError("`append` goes with `url`; with `path`, write the whole path there")
    if "?" in table.get("append", ""):
        raise ConfigError("`append` is a path; a query goes in `query`")
    spec = JobRoute(**_as_request(table))
    if both := [show(state) for state in spec.succeeded if state in spec.failed]:
        raise ConfigError(f"{listed(both, 'and')} is in both `succeeded` and `failed`")
    if "job_id" in spec.placeholders and not submit.job_id:
        raise ConfigError("it sends {job_id}, so [submit] needs `job_id` to say where that is read")
    sent = slots([submit.path, submit.headers, submit.body, tables.get("headers")])
    job_names = {"job_id", *submit.capture, *{"operation"}.intersection(sent)}
    if spec.path and not spec.placeholders & job_names:
        if not (of_submit and spec.cursor):
            # It would take any job's end for this job's.
            raise ConfigError("it never says which job: put {job_id} in its `path`")
        spec = replace(spec, names_job=False)
    if spec.has_cursor_slot and spec.cursor is None:
        raise ConfigError("it sends {cursor}, so it needs `cursor` to say where that is read")
    if route == "socket" and not spec.state.reads_body:
        raise ConfigError("it needs a `state` of its own, into each message")
    if spec.format != "sse" and (spec.names or (spec.succeeded and not spec.state.reads_body)):
        raise ConfigError("JSON lines have no event names, so it needs a `state` into each line")
    return spec


def _as_request(table: Toml) -> Toml:
    """The table with its form as its body, and with its method."""
    table = dict(table)
    if table.keys() & {"form", "other_form", "files"}:
        if table.keys() & {"body", "other_body"}:
            raise ConfigError("use `body` and `other_body`, or `form` and `other_form`")
        table |= {"body": table.pop("form", None), "form": True}
        if "other_form" in table:
            table["other_body"] = table.pop("other_form")
    if "body" in table and table.setdefault("method", "POST") == "GET":
        raise ConfigError("a GET has no body; write its values in the query of `path`")
    return table


def _read_files(paths: dict[str, str], folder: Path) -> tuple[Upload, ...]:
    files, room = [], _MOST_UPLOAD_BYTES
    for field, typed in paths.items():
        path = folder / typed
        try:
            if not path.is_file():
                raise ConfigError(f"there is no file {shorten(typed)} beside the target file")
            with path.open("rb") as file:
                content = file.read(room + 1)
        except OSError as error:
            raise ConfigError(f"{shorten(typed)} cannot be read ({error.strerror})") from None
        if (room := room - len(content)) < 0:
            raise ConfigError("they are over 512 KiB in all; use smaller ones")
        kind = mimetypes.guess_type(path.name)[0] or "application/octet-stream"
        files.append(Upload(field, path.name, kind, content))
    return tuple(files)


def _require(table: Toml, *keys: str) -> None:
    if missing := [f"`{key}`" for key in keys if not table.get(key)]:
        raise ConfigError(f"it needs {listed(missing, 'and')}")
