"""From the tables of a target file to its routes, with their defaults and cross-checks."""

from typing import Any

from chaoslab.config.errors import ScenarioError, listed, located, show
from chaoslab.target.model import TABLES, Executions, Follow, Submit
from chaoslab.target.selector import EVENT_ID, EVENT_NAME, Selector
from chaoslab.target.template import slots
from chaoslab_clients.api import Route

Table = dict[str, Any]


def read_submit(tables: Table) -> Submit:
    table = dict(_table(tables, "submit"))
    with located("[submit]"):
        _require(table, "path")
        if "job_id" not in table and "url" in tables.get("status", {}):
            table["job_id"] = tables["status"]["url"]
        _require(table, "job_id")
        if form := bool({"form", "other_form"} & table.keys()):
            if {"body", "other_body"} & table.keys():
                raise ScenarioError("use `body` and `other_body`, or `form` and `other_form`")
            table |= {"body": table.pop("form", None), "other_body": table.pop("other_form", None)}
        keyed = {name: text for name, text in tables.get("headers", {}).items() if "{key}" in text}
        table["headers"] = keyed | table.get("headers", {})
        placed = "key" in slots([table["path"], table["headers"], table.get("body")])
        wanted = table.pop("idempotency_key", True)
        if placed and not wanted:
            raise ScenarioError("it has {key}, and also `idempotency_key = false`; remove one")
        if wanted and not placed:
            table["headers"] = {"Idempotency-Key": "{key}", **table["headers"]}
    return Submit(**table, form=form)


def read_routes(tables: Table) -> dict[Route, Follow]:
    status = _table(tables, "status")
    routes = {}
    for route, name in TABLES.items():
        if name in tables:
            defaults: Table = {
                key: status[key] for key in ("state", "succeeded", "failed") if key in status
            }
            if route == "events":
                defaults |= {"state": Selector(EVENT_NAME), "cursor": Selector(EVENT_ID)}
            with located(f"[{name}]"):
                routes[route] = _follow(defaults | tables[name], route)
    return routes


def read_executions(tables: Table) -> Executions | None:
    if "executions" not in tables:
        return None
    table = tables["executions"]
    with located("[executions]"):
        _require(table, "path", "count")
        submit = [tables["submit"], tables.get("headers")]
        if not all("operation" in slots(part) for part in (table["path"], submit)):
            raise ScenarioError(
                "its path and [submit] both need {operation}, to name what is counted"
            )
    return Executions(**table)


def _follow(table: Table, route: Route) -> Follow:
    _require(table, "state", "succeeded")
    if ("path" in table) == ("url" in table):
        raise ScenarioError(
            "it needs either `path`, or `url` to select one from the submit's answer"
        )
    if "query" in table and "path" in table:
        raise ScenarioError("`query` goes with `url`; with `path`, write the query in the path")
    follow = Follow(**table)
    if both := [show(state) for state in follow.succeeded if state in follow.failed]:
        raise ScenarioError(f"{listed(both, 'and')} is in both `succeeded` and `failed`")
    if follow.path and "job_id" not in slots([follow.path, follow.headers, follow.send]):
        # It would take any job's end for this job's.
        raise ScenarioError("it never says which job: put {job_id} in its `path`")
    if follow.has_cursor_slot and follow.cursor is None:
        raise ScenarioError("it sends {cursor}, so it needs `cursor` to say where that is read")
    if route == "socket" and not follow.state.reads_body:
        raise ScenarioError("it needs a `state` of its own, into each message")
    return follow


def _table(tables: Table, name: str) -> Table:
    if name not in tables:
        raise ScenarioError(f"the table [{name}] is missing")
    table: Table = tables[name]
    return table


def _require(table: Table, *keys: str) -> None:
    if missing := [f"`{key}`" for key in keys if not table.get(key)]:
        raise ScenarioError(f"it needs {listed(missing, 'and')}")
